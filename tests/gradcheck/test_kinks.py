"""At a kink the whole hull is valid, and nothing outside it."""

import ml_dtypes
import numpy as np
import pytest

from refimpl import check_gradients
from refimpl.gradcheck.kinks import _gap
from tests.data import zoo
from tests.gradcheck.functions import kernel, normal, row_max, winners

HALF_ZEROS = normal(20) * (np.arange(20) % 2)
TIES = np.array([[2.0, 2, 0, 1], [1, 1, 1, 1], [0, 3, 3, 3], [0, 1, 2, 5]])


@pytest.mark.parametrize(
    ("point", "gap"),
    [
        ([0.2, 0.3], [0, 0]),
        ([1, 0], [0, 0]),
        ([1, 1], [0.5, 0.5]),
        ([2, -1], [1, -1]),
        ([0.5, -3], [0, -3]),
    ],
)
def test_the_distance_to_a_triangle(point, gap):
    np.testing.assert_allclose(
        _gap(np.array([[0.0, 0], [1, 0], [0, 1]]), np.array(point)), gap, atol=1e-12
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("slope", "verdict"),
    [
        (0, "pass"),
        (0.3, "pass"),
        (1, "pass"),
        (np.linspace(0, 1, 20), "pass"),
        (1.01, "fail"),
        (-0.01, "fail"),
    ],
)
@pytest.mark.parametrize("weights", [np.eye(20), normal(20, 1, seed=1)], ids=["apart", "summed"])
def test_relu_at_zero(weights, slope, verdict, seed):
    report = check_gradients(
        lambda x: zoo.relu(x) @ weights,
        lambda g, x: (weights @ g) * np.where(x == 0, slope, x > 0),
        [HALF_ZEROS],
        seed,
    )
    assert (report.verdict, report.cause) == (verdict, ""), report


@pytest.mark.parametrize(
    ("shares", "verdict"),
    [
        ([1, 0, 0], "pass"), ([0, 1, 0], "pass"), ([0.2, 0.5, 0.3], "pass"), ([1 / 3] * 3, "pass"),
        ([1, 1, 1], "fail"), ([0, 0, 0], "fail"), ([0.5] * 3, "fail"), ([1.2, -0.2, 0], "fail"),
        ([0.33] * 3, "fail"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("seed", range(3))
def test_the_shares_of_a_three_way_tie(shares, verdict, seed):
    def backward(g, x):
        return g[:, None] * (shares if winners(x).all() else winners(x) / winners(x).sum())

    report = check_gradients(row_max, backward, [np.full((1, 3), 2.0)], seed)
    assert (report.verdict, report.cause) == (verdict, "ties" if verdict == "fail" else ""), report


@pytest.mark.parametrize("dtype", [np.float64, np.float32, ml_dtypes.bfloat16])
def test_ties_in_any_precision(dtype):
    def split(g, x):
        return g[:, None] * winners(x) / winners(x).sum(axis=1, keepdims=True)

    forward = kernel(row_max, dtype)
    assert check_gradients(forward, kernel(split, dtype), [TIES]).verdict != "fail"
    assert (
        check_gradients(forward, kernel(lambda g, x: g[:, None] * winners(x), dtype), [TIES]).cause
        == "ties"
    )


def test_a_tie_between_two_inputs():
    inputs = [np.array([1.0, 2, 3]), np.array([1.0, 5, 0])]
    assert check_gradients(np.maximum, lambda g, a, b: (g * (a >= b), g * (a < b)), inputs)
    report = check_gradients(np.maximum, lambda g, a, b: (g * (a >= b), g * (a <= b)), inputs)
    assert (report.wrong, report.cause) == ((0, 1), "ties")


@pytest.mark.parametrize(
    ("at_zero", "verdict"), [([0, 0], "pass"), ([0.6, 0.8], "pass"), ([0.8, 0.8], "fail")]
)
def test_a_round_hull(at_zero, verdict):
    def backward(g, x):
        return g * (x / np.linalg.norm(x) if x.any() else np.array(at_zero))

    assert check_gradients(np.linalg.norm, backward, [np.zeros(2)]).verdict == verdict


def test_nan_at_a_kink_is_a_failure():
    assert (
        check_gradients(np.abs, lambda g, x: g * x / np.abs(x), [HALF_ZEROS]).cause == "non-finite"
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_kink_that_no_single_element_shows(seed):
    def backward(g, x):
        return g * (np.arange(5) == np.argsort(x, kind="stable")[2])

    assert check_gradients(np.median, backward, [np.array([1.0, 1, 1, 0, 2])], seed)


def test_a_valid_claim_at_the_kink_does_not_excuse_a_wrong_side():
    report = check_gradients(
        lambda x: np.maximum(x, x / 10), lambda g, x: g * (x >= 0), [np.zeros(4)]
    )
    assert report.verdict == "fail"
    assert "beside a kink" in report.reason
