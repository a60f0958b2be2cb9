"""What a pair of NumPy functions may do to memory, and what it may not."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from refimpl import check_gradients

X = np.random.default_rng(0).standard_normal((3, 6))


def raw(a):
    return as_strided(a, a.shape, np.zeros(a.shape).strides)


@pytest.mark.parametrize(
    "x", [X[:, :3], X[:, ::2], X[::-1], X.T, np.broadcast_to(X[0], (2, 6))], ids=range(5)
)
def test_the_strides_of_an_input_are_kept(x):
    assert check_gradients(np.sin, lambda dy, x: dy * np.cos(x), [x])
    assert check_gradients(np.sin, lambda dy, x: dy * np.cos(raw(x)), [x]).cause == "layout"


def test_an_upstream_gradient_need_not_be_dense():
    def backward(dy, x):
        return raw(dy) * np.cos(x)

    assert check_gradients(np.sin, backward, [X]).cause == "layout"
    assert check_gradients(np.sin, backward, [X], allow=["layout"]).verdict == "pass"


def test_an_array_that_is_passed_twice_is_one_array():
    def backward(dy, a, b):
        return dy * b, dy * a * (a is not b)

    assert check_gradients(np.multiply, backward, [X, X.copy()])
    assert check_gradients(np.multiply, backward, [X, X]).cause == "aliasing"


@pytest.mark.parametrize("x", [X, X[:, ::2], np.broadcast_to(X[0], (2, 6))], ids=range(3))
def test_the_functions_may_still_modify_their_arguments(x):
    def forward(a, b):
        a *= b
        return a

    def backward(dy, a, b):
        a *= dy
        dy *= b
        return dy, a

    report = check_gradients(forward, backward, [x, x])
    assert (report.verdict, report.notes) == ("pass", ())


@pytest.mark.parametrize("noise", [1e-5, 1e-3, 1e-2])
def test_noise_beyond_rounding_never_passes(noise):
    rng = np.random.default_rng(0)

    def backward(dy, x):
        return dy * np.cos(x) * (1 + noise * rng.standard_normal(x.shape))

    assert check_gradients(np.sin, backward, [X]).cause == "not-repeatable"


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_sums_in_another_order_each_time_do_pass(dtype):
    rng = np.random.default_rng(0)

    def atomic_sum(terms):
        return np.cumsum(rng.permutation(terms.astype(dtype)), axis=0)[-1]

    x = X[0].astype(dtype)
    assert check_gradients(lambda x: np.tile(x, (100, 1)), lambda dy, x: atomic_sum(dy), [x])
    assert check_gradients(atomic_sum, lambda dy, x: np.tile(dy, (3, 1)), [X.astype(dtype)])
