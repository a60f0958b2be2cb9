import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import refimpl
from refimpl import layers
from refimpl.core.running.backends import choose
from tests.support import strict_cupy

X = np.array([1.0, 2.0])


class ForwardOnGpu(refimpl.Layer):
    def forward_vectorized(xp, x):
        return xp.square(x)

    def backward_vectorized(x, dy):
        return np.multiply(2 * x, dy)


class BackwardOnGpu(refimpl.Layer):
    def forward_loops(x, y):
        for i in range(len(x)):
            y[i] = x[i] ** 2

    def backward_vectorized(xp, x, dy):
        return xp.multiply(2 * x, dy)


def backend_in_use():
    return layers.Tanh().forward(X).backend


def test_mode_nests_and_is_restored_after_an_error():
    with refimpl.mode("Loops"):
        with pytest.raises(ZeroDivisionError), refimpl.mode("numpy"):
            raise ZeroDivisionError
        assert backend_in_use() == "loops"
        assert layers.Tanh().forward(X, backend="numpy").backend == "numpy"
    assert backend_in_use() == "numpy"


def test_mode_belongs_to_one_thread():
    with ThreadPoolExecutor(1) as other:
        other.submit(int).result()
        with refimpl.mode("loops"):
            assert other.submit(backend_in_use).result() == "numpy"


def test_an_unknown_backend_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean loops"):
        layers.Tanh().forward(X, backend="loop")


def test_backward_falls_back_by_itself_and_says_so(cupy):
    run = ForwardOnGpu().forward(cupy.asarray(X), backend="cupy")
    assert (run.backend, run.backward_backend) == ("cupy", "numpy")
    with pytest.warns(refimpl.FallbackWarning, match="ForwardOnGpu: the backward pass") as warned:
        (dx,) = run.backward(X)
    assert warned[0].filename == __file__
    np.testing.assert_array_equal(dx.get(), [2, 8])


def test_forward_falls_back_by_itself_and_says_so(cupy):
    with pytest.warns(refimpl.FallbackWarning, match="forward pass") as warned:
        run = BackwardOnGpu().forward(X, backend="cupy")
    assert warned[0].filename == __file__
    assert (run.backend, run.backward_backend) == ("loops", "cupy")
    np.testing.assert_array_equal(run.backward(X)[0], [2, 8])


def test_strict_refuses_a_fallback(cupy):
    with pytest.raises(refimpl.BackendError, match="forward pass has no cupy version"):
        BackwardOnGpu().forward(X, backend="cupy", strict=True)
    with refimpl.mode("cupy", strict=True):
        run = ForwardOnGpu().forward(X)
    with pytest.raises(refimpl.BackendError, match="backward pass has no cupy version"):
        run.backward(X)


@pytest.mark.parametrize(("backend", "advice"), [("cupy", "cuda13"), ("numba", r"\[numba\]")])
def test_a_missing_package_says_how_to_get_it(monkeypatch, backend, advice):
    monkeypatch.setitem(sys.modules, backend, None)
    with pytest.raises(refimpl.BackendError, match=advice):
        layers.Tanh().forward(X, backend=backend)


def test_cupy_without_a_gpu_says_what_is_missing():
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    with strict_cupy.installed() as cupy:
        cupy.cuda.runtime.getDeviceCount = no_driver
        with pytest.raises(refimpl.BackendError, match=r"no GPU.*NVIDIA"), refimpl.mode("cupy"):
            pass


def test_import_loads_nothing_heavy():
    heavy = (
        "{'scipy', 'plotly', 'fastapi', 'numba', 'cupy', 'torch', 'PIL', 'typer', 'safetensors'}"
    )
    code = f"import sys, refimpl; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("style", ["loops", "vectorized"])
@pytest.mark.parametrize(("changed", "kept"), [("forward", "backward"), ("backward", "forward")])
def test_a_subclass_that_rewrites_a_pass_loses_its_kernels(style, changed, kept):
    rewritten = type("Mine", (layers.Tanh,), {f"{changed}_{style}": lambda xp, y: None})
    heir = type("Heir", (rewritten,), {})
    for cls in (rewritten, heir):
        assert not choose(cls, changed, "cupy").kernels
        assert choose(cls, kept, "cupy").function is getattr(layers.Tanh, f"{kept}_gpu")
    assert choose(type("Same", (layers.Tanh,), {}), changed, "cupy").kernels


def test_the_stand_in_runs_the_vectorized_code_of_a_layer_that_has_kernels():
    with strict_cupy.installed():
        assert choose(layers.Tanh, "forward", "cupy").function is layers.Tanh.forward_vectorized
