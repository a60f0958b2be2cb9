"""NVIDIA's compilers take every kernel. They need no GPU."""

import io
import re
import subprocess
from unittest import mock

import numpy as np
import pytest
from cupy._core.core import compile_with_cache
from cupy.cuda import compiler

from refimpl.core.running import cuda
from tests.kernels.emulator import HERE, kernel_names
from tests.kernels.support import FILES, short

pytestmark = pytest.mark.parametrize("path", FILES, ids=short)


@pytest.mark.parametrize("real", ["f4", "f8"])
@pytest.mark.parametrize("index", ["i4", "i8"])
def test_nvrtc_compiles_it_as_cupy_would(path, real, index, monkeypatch):
    """This is the call that RawModule makes. Only the two steps that ask a GPU are replaced."""
    loaded, log = mock.Mock(), io.StringIO()
    monkeypatch.setattr(
        compiler, "_get_arch_for_options_for_nvrtc", lambda _: ("-arch=sm_90", "cubin")
    )
    monkeypatch.setattr(compiler, "function", loaded)
    monkeypatch.setenv("CUPY_CACHE_IN_MEMORY", "1")
    options = cuda.options(np.dtype(real), np.dtype(index))
    with pytest.raises(TypeError, match="Mock"):  # it is compiled by then, but is no real module
        compile_with_cache(
            cuda.source(path), options, "90", prepend_cupy_headers=False, log_stream=log
        )
    (cubin,) = loaded.Module().load.call_args.args
    assert log.getvalue().strip("\0\n") == ""
    names = kernel_names(path.read_text())
    assert list(cuda.signatures(path)) == names != []
    assert [name for name in names if f"\0.text.{name}\0".encode() not in cubin] == []


def test_nvcc_compiles_it_alone_and_the_largest_block_fits(path, tmp_path):
    """In the form that takes the most registers."""
    flags = ["-arch=sm_90", "-Werror=all-warnings", "-Xptxas=-v", "-DREAL=double", "-DINDEX=Int64"]
    command = ["nvcc", *flags, "-cubin", path, "-o", tmp_path / "cubin"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    registers = [int(n) for n in re.findall(r"Used (\d+) registers", done.stderr)]
    assert len(registers) == len(cuda.signatures(path))
    assert max(registers) * cuda.LARGEST_TEAM <= 2**16
    assert set(re.findall(r"(\d+) bytes spill", done.stderr)) == {"0"}


def test_no_index_is_cut_to_32_bits_and_no_sum_is_atomic(path):
    command = ["g++", "-std=c++17", "-fsyntax-only", "-Wconversion", "-x", "c++"]
    done = subprocess.run(
        [*command, "-include", HERE / "cuda_on_cpu.h", path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert re.findall(r".*\.cuh?:.*warning: .*", done.stderr) == []
    code = re.sub("//.*", "", path.read_text())
    assert re.findall(r"\b(?:int|unsigned|atomic\w+|blockIdx)\b", code) == []
