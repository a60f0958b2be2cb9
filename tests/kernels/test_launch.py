"""core/running/cuda.py refuses what CuPy would pass on, and its division is exact."""

import numpy as np
import pytest

import refimpl
from refimpl import layers as L
from refimpl.core import DefinitionError, LimitError
from refimpl.core.running import cuda
from refimpl.layers.activation.gpu import launch
from tests.kernels.support import PACKAGE
from tests.support import strict_cupy
from tests.support.manual import run_py_blocks

DIVIDE = """#include "{header}"
extern "C" __global__ void divide(Index count, In<real> unused, In<Int64> dividends,
                                  Out<Int64> quotients, Length divisor) {{
  const Index i = thread_number();
  if (i < count) quotients[i] = Index(dividends[i]) / divisor;
}}
"""


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda xp: {"z": 1}, r"takes \(x, y\), but was given \(x, y, z\)"),
        (lambda xp: {"y": xp.ones(4, "f4")}, "tanh_forward's y must be a CuPy array of float64"),
        (lambda xp: {"y": np.ones(4)}, "must be a CuPy array"),
        (lambda xp: {"y": xp.ones(8)[::2]}, "y is written, so it must be dense"),
    ],
)
def test_a_wrong_argument_is_refused(emulated, change, reason):
    with pytest.raises(DefinitionError, match=reason):
        launch(
            "tanh_forward", 4, **{"x": emulated.ones(4), "y": emulated.ones(4)} | change(emulated)
        )


def test_too_many_blocks_and_another_gpu_are_refused(emulated):
    x = emulated.ones(4)
    with pytest.raises(LimitError, match="2,147,483,648 blocks"):
        launch("tanh_forward", 2**39, x=x, y=x.copy())
    emulated.cuda.runtime.getDevice = lambda: 1
    with pytest.raises(refimpl.InputError, match="on GPU 0, but the current one is 1"):
        L.Tanh().forward(x, backend="cupy")


def test_the_python_of_the_manual_runs(emulated):
    run_py_blocks("gpu.md")


def test_nothing_is_launched_for_an_empty_array(emulated, emulator):
    assert L.Tanh().forward(np.ones((0, 3)), backend="cupy").output.shape == (0, 3)
    assert emulator.launched == []


@pytest.mark.parametrize("bits", [32, 64])
def test_dividing_by_a_length_is_exact(emulated, tmp_path, monkeypatch, bits):
    monkeypatch.setattr(cuda, "NARROW", 2**31 if bits == 32 else 0)
    (tmp_path / "divide.cu").write_text(
        DIVIDE.format(header=PACKAGE / "core" / "running" / "cuda.cuh")
    )
    rng, top = np.random.default_rng(0), 2 ** (bits - 1) - 1
    powers = [2**k + step for k in range(1, bits - 1) for step in (-1, 0, 1)]
    for divisor in [*powers, *(int(top ** rng.random()) for _ in range(100)), top]:
        multiples = rng.integers(top // divisor, size=30, endpoint=True) * divisor
        last = top - top % divisor
        dividends = np.concatenate([multiples, np.maximum(multiples - 1, 0), [last - 1, last, top]])
        quotients = emulated.empty(dividends.shape, "int64")
        cuda.Kernels(tmp_path / "divide.cu").launch(
            "divide", len(dividends), unused=emulated.ones(1),
            dividends=emulated.asarray(dividends), quotients=quotients, divisor=divisor,
        )  # fmt: skip
        np.testing.assert_array_equal(quotients.get(), dividends // divisor)


def test_a_float32_pass_is_one_launch_whose_results_nobody_waits_for(emulated, emulator):
    x = emulated.asarray(np.float32([np.nan, 1]))
    strict_cupy.calls.clear()
    L.Tanh().forward(x, backend="cupy").backward(x)
    assert [name for name, *_ in emulator.launched] == ["tanh_forward", "tanh_backward"]
    assert "isfinite" not in strict_cupy.calls
