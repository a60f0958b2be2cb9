"""Kernels that compute in less than float64, however they hide it."""

import ml_dtypes
import numpy as np
import pytest

from refimpl import check_gradients
from tests.data import zoo
from tests.gradcheck.functions import kernel, normal, tanh_backward

FORMATS = [np.float32, np.float16, ml_dtypes.bfloat16]
FUNCTIONS = {
    "tanh": (np.tanh, zoo.tanh_back, [normal(3, 4)]),
    "matmul": (np.matmul, zoo.matmul_back, [normal(4, 5), normal(5, 3, seed=1)]),
}


@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("result", [None, np.float64], ids=["own-dtype", "as-float64"])
def test_the_precision_is_found_and_a_bug_still_shows(name, dtype, result):
    forward, backward, inputs = FUNCTIONS[name]
    forward = kernel(forward, dtype, result)
    report = check_gradients(forward, kernel(backward, dtype, result), inputs)
    assert (report.verdict, report.forward_precision) == ("pass", np.dtype(dtype).name)
    factor = 1 + max(64 * float(ml_dtypes.finfo(dtype).eps), 1e-3)
    wrong = kernel(lambda g, *arrays: backward(factor * g, *arrays), dtype, result)
    assert check_gradients(forward, wrong, inputs).cause == "scale"


@pytest.mark.parametrize("dtype", FORMATS)
def test_each_pass_has_its_own_precision(dtype):
    report = check_gradients(np.tanh, kernel(tanh_backward, dtype), [normal(3, 4)])
    precisions = report.forward_precision, report.backward_precision
    assert (report.verdict, precisions) == ("pass", ("float64", np.dtype(dtype).name))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_rounding_in_the_middle_raises_no_alarm(dtype, seed):
    def rounded_tanh(x):
        return np.tanh(x).astype(dtype).astype(np.float64)

    x, w = normal(2, 20, seed=seed), normal(20, 3, seed=9)
    residual = (lambda x: x + rounded_tanh(x), lambda g, x: g + tanh_backward(g, x))
    hidden = (lambda x: rounded_tanh(x) @ w, lambda g, x: tanh_backward(g @ w.T, x))
    saved = (np.tanh, lambda g, x: g * (1 - rounded_tanh(x) ** 2))
    for forward, backward in (residual, hidden, saved):
        report = check_gradients(forward, backward, [x], seed)
        assert report.verdict != "fail", report


def test_the_jumps_of_a_relu_network_are_not_taken_for_rounding():
    first, second = normal(6, 50), normal(50, 2, seed=1)
    report = check_gradients(
        lambda x: zoo.relu(x @ first) @ second,
        lambda g, x: 1.0001 * ((g @ second.T) * (x @ first > 0)) @ first.T,
        [normal(8, 6, seed=2)],
    )
    assert (report.cause, report.backward_precision) == ("scale", "float64")


def test_an_overflow_in_the_inputs_own_dtype_is_not_promoted_away():
    report = check_gradients(zoo.sigmoid, zoo.sigmoid_back_overflows, [np.float32([1, -100])])
    assert report.cause == "non-finite"
    assert "wrong in float32" in report.reason


def test_a_bug_on_the_float32_path_alone_is_caught():
    def backward(g, x):
        return tanh_backward(g, x) * (1.01 if x.dtype == np.float32 else 1)

    assert check_gradients(np.tanh, backward, [np.float32([0.1, 0.5])]).wrong == (0,)


def test_one_huge_output_does_not_hide_an_error_in_the_rest():
    x = np.array([-3.0, -1, 0, 1, 2, 30])
    assert check_gradients(
        np.exp, lambda g, x: g * np.exp(x) * np.where(x == -1, 1.001, 1), [x]
    ).wrong


def test_one_element_of_a_large_float32_kernel_with_a_noisy_tail_is_located():
    def gate(x):
        return (1 + np.tanh(x)) / 2  # for a negative x, all that is left is rounding

    def backward(g, x):
        dx = g * (gate(x) + x * (1 - np.tanh(x) ** 2) / 2)
        dx[40, 7] += 0.05 * g[40, 7]
        return dx

    forward = kernel(lambda x: x * gate(x), np.float32)
    report = check_gradients(forward, kernel(backward, np.float32), [normal(96, 128)])
    assert (report.cause, report.gradients[0].worst.index) == ("sparse", (40, 7))


def test_the_zero_slope_of_a_staircase_is_no_failure():
    x = np.random.default_rng(0).uniform(-9, 9, 20)
    report = check_gradients(lambda x: x.round(3), lambda g, x: 0 * g, [x])
    assert (report.verdict, "staircase" in report.reason) == ("inconclusive", True)
    half = check_gradients(lambda x: x.astype("f2"), lambda g, x: 0 * g, [x])
    assert half.verdict == "fail"


@pytest.mark.parametrize("seed", range(10))
def test_a_jump_nearby_is_not_taken_for_rounding(seed):
    x = np.random.default_rng(seed).uniform(-9, 9, 20)
    assert check_gradients(
        lambda x: np.frexp(x)[0], lambda g, x: np.ldexp(g, -np.frexp(x)[1]), [x], seed
    )
