"""The emulation is only worth something if it fails. Each test plants a slip that GPUs hide."""

import re
import types

import numpy as np
import pytest

import refimpl
from refimpl import layers as L
from refimpl.core.running import cuda
from tests.kernels.emulator import KernelError
from tests.kernels.support import FILES, PACKAGE
from tests.support.cases import results

ACTIVATION = PACKAGE / "layers" / "activation" / "kernels.cu"
GUARD = r"  if \(\w+ >= (?:count|lines|rows|pairs|teams|channels)\) return;\n"
DOUBLE = cuda.options(np.dtype("f8"), np.dtype("i4"))
KERNELS = [name for path in FILES for name in cuda.signatures(path)]


@pytest.fixture
def plant(emulator, monkeypatch):
    """Change the text from which one kernel is compiled, and nothing else."""
    original = emulator.RawModule

    def plant(kernel, pattern, replacement):
        def module(*, code, options):
            def get_function(name):
                text = re.sub(pattern, replacement, code) if name == kernel else code
                return original(code=text, options=options).get_function(name)

            return types.SimpleNamespace(get_function=get_function)

        monkeypatch.setattr(emulator, "RawModule", module)
        return emulator.installed()

    return plant


@pytest.fixture(scope="module")
def reaching(_emulator):
    """For each kernel, an example that launches it."""
    examples = [cls.example() for cls in refimpl.LAYERS.values() if cls.forward_gpu]
    crf = L.MultiStageCRF.example()  # its pairs fill whole warps, until it loses a column
    maps = [each[..., 1:] for each in (*crf.inputs[:3], *crf.grad_outputs)]
    narrower = refimpl.Case(crf.layer, (*maps[:3], *crf.inputs[3:]), (maps[3],))
    found = {}
    with _emulator.installed():
        for case in (*examples, L.MaxPool2d.example(ties="split"), narrower):
            _emulator.launched.clear()
            results(case, "cupy")
            found |= {name: case for name, *_ in _emulator.launched}
    return found


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_removed_bounds_guard_is_caught(plant, reaching, kernel):
    with plant(kernel, GUARD, ""), pytest.raises(KernelError, match="heap-buffer-overflow"):
        results(reaching[kernel], "cupy")


@pytest.mark.parametrize("barrier", ["every warp has written", "every warp has read"])
def test_a_removed_barrier_is_caught(plant, barrier):
    with plant("row_norm_forward", rf"__syncthreads\(\);  // {barrier}", "//"):
        run = L.LayerNorm().forward(np.arange(3000.0), backend="cupy")
    assert not np.allclose(run.output, L.LayerNorm().forward(np.arange(3000.0)).output)


def test_a_shuffle_with_lanes_that_have_left_is_caught(plant):
    whole_warp = plant("slice_sums", r"sync\(members", "sync(~0u")
    with whole_warp, pytest.raises(KernelError, match="never join"):
        L.HeatmapLoss().forward([1.0, 2.0], [0.0, 0.0], backend="cupy")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda a: a[:-1], "number of arguments"),
        (lambda a: (4, *a[1:]), "parameter 0 is i4, but was given i8"),
        (lambda a: (*a[:3], np.float32(1)), "parameter 3 is f8, but was given f4"),
        (lambda a: (a[0], a[1].astype("f4"), *a[2:]), r"parameter 1 is \*f8, but was given \*f4"),
        (lambda a: (a[0], a[1], a[1], a[3]), "__restrict__"),
    ],
)
def test_arguments_that_do_not_match_the_signature_are_caught(emulated, change, reason):
    module = emulated.RawModule(code=cuda.source(ACTIVATION), options=DOUBLE)
    right = np.int32(4), emulated.ones(4), emulated.zeros(4), 0.5
    module.get_function("relu_forward")((1,), (32,), right)
    assert right[2].get().tolist() == [1] * 4
    with pytest.raises(AssertionError, match=reason):
        module.get_function("relu_forward")((1,), (32,), change(right))
