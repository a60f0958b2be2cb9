"""The same bugs in a small input, checked in full, and in a large one, which is sampled."""

import numpy as np
import pytest

from refimpl import check_gradients
from tests.data import zoo
from tests.gradcheck.functions import normal, tanh_backward


def changed(index, factor):
    def change(dx):
        dx[index] *= factor
        return dx

    return change


BUGS = [
    ("sign", np.negative, "minus the true gradient"),
    ("scale", lambda dx: dx / 3, "1/N times the true gradient, N = 3"),
    ("scale", lambda dx: dx * 1.3, "1.3 times"),
    ("transposed", lambda dx: dx.swapaxes(2, 3), "axes 2 and 3 swapped"),
    (
        "transposed",
        lambda dx: dx.swapaxes(0, 1).reshape(dx.shape),
        "axes 0 and 1 swapped, then reshaped",
    ),
    ("flipped", lambda dx: dx[:, :, ::-1, ::-1], "reversed along axes 2 and 3"),
    ("transposed", lambda dx: np.moveaxis(dx, 1, -1).reshape(dx.shape), "order (0, 2, 3, 1)"),
    ("flipped", lambda dx: dx[::-1], "reversed along axis 0"),
    ("shifted", lambda dx: np.roll(dx, 1, axis=3), "by +1 along axis 3"),
    (
        "shifted",
        lambda dx: np.pad(dx[:, :, 2:], [(0, 0), (0, 0), (0, 2), (0, 0)]),
        "by -2 along axis 2",
    ),
    ("border", changed(np.s_[..., -1], 0), "only in the last column"),
    ("border", changed(np.s_[..., 0, :], 1.01), "only in the first row"),
    ("sparse", changed((1, 1, 2, 3), 1.01), "only in one element"),
    ("sparse", changed((-1, -1, -1, -1), 0), "only in one element"),
    ("sparse", changed(([0, 1, 2], 0, 2, 2), 0), "only in 3 elements"),
    ("non-finite", changed((1, 1, 2, 3), np.nan), "NaN"),
    ("shape", lambda dx: dx[0], "Backward gave shape (2,"),
    ("", changed(1, 0), "only at index 1 of axis 0"),
    ("", np.zeros_like, "only zeros"),
    ("", lambda dx: dx * (1 + normal(*dx.shape, seed=5)), ""),
]


@pytest.mark.parametrize("side", [5, 32], ids=["in-full", "sampled"])
@pytest.mark.parametrize(("cause", "change", "evidence"), BUGS)
def test_the_cause_and_its_evidence(side, cause, change, evidence):
    x = normal(3, 2, side, side)
    report = check_gradients(np.tanh, lambda g, x: change(tanh_backward(g, x)), [x])
    assert (report.verdict, report.wrong, report.cause) == ("fail", (0,), cause), report
    assert evidence in report.gradients[0].evidence
    assert report.sampled == (side == 32 and cause != "shape")


@pytest.mark.parametrize(
    ("cause", "upstream"),
    [("ignores-upstream", np.ones_like), ("nonlinear-in-upstream", np.abs), ("", np.square)],
)
def test_misuse_of_the_upstream_gradient(cause, upstream):
    report = check_gradients(np.tanh, lambda g, x: tanh_backward(upstream(g), x), [normal(3, 4)])
    assert (report.verdict, report.cause) == ("fail", cause)


def test_an_upstream_gradient_that_is_clipped():
    report = check_gradients(np.tanh, lambda g, x: tanh_backward(g.clip(-5, 5), x), [normal(4)])
    assert report.cause == "nonlinear-in-upstream"


def test_a_long_shift_and_the_border_of_an_image_with_channels_last():
    report = check_gradients(lambda x: np.roll(x, 3), lambda g, x: np.roll(g, 3), [normal(20)])
    assert "moved by +6" in str(report)
    skip = changed(np.s_[:, -1], 0)
    report = check_gradients(np.tanh, lambda g, x: skip(tanh_backward(g, x)), [normal(2, 5, 5, 3)])
    assert (report.cause, "last row" in str(report)) == ("border", True)


@pytest.mark.parametrize("seed", range(12))
def test_a_missing_mask_is_not_blamed_on_a_border_by_chance(seed):
    x = normal(3, 4, seed=seed)
    report = check_gradients(zoo.relu, lambda g, x: g, [x])
    assert report.cause in ("", "sparse")
    assert "where the input is negative" in str(report) or (x < 0).sum() < 2


def test_an_error_beyond_a_threshold_is_described():
    report = check_gradients(lambda x: x.clip(-1, 1), lambda g, x: g, [normal(4, 6)])
    assert (report.cause, "at least 1.04 in size" in str(report)) == ("", True)


def test_one_of_two_outputs_is_not_accumulated():
    report = check_gradients(
        lambda x: (x * x, np.sin(x)), lambda g, x: g[1] * np.cos(x), [normal(4)]
    )
    assert report.cause == "not-accumulated"
    assert "output 1" in str(report)


def test_a_buffer_that_is_never_cleared():
    total = np.zeros(3)
    report = check_gradients(
        np.tanh, lambda g, x: np.add(total, tanh_backward(g, x), out=total), [normal(3)]
    )
    assert (report.verdict, report.cause) == ("fail", "not-repeatable")
    assert "not cleared" in str(report)


def test_a_flipped_kernel_is_described_though_dx_is_not_itself_flipped():
    inputs = [normal(1, 2, 4, 5), normal(2, 2, 3, 3), normal(2)]
    report = check_gradients(zoo.conv, lambda *arrays: zoo.conv_back(*arrays, bug="flip"), inputs)
    assert "if it read w reversed along axes 2 and 3" in str(report)


def test_a_lone_number_is_not_called_a_multiple():
    assert check_gradients(np.sin, lambda g, x: g * np.sin(x), [0.4]).cause == ""
    assert check_gradients(np.sin, lambda g, x: g * np.cos(x) / 2, [0.4]).cause == "scale"


def test_a_missing_gradient_and_an_unsummed_one():
    inputs = [normal(3, 4), normal(4)]
    assert check_gradients(np.add, lambda g, a, b: g, inputs).cause == "shape"
    report = check_gradients(np.add, lambda g, a, b: (g, g), inputs)
    assert (report.wrong, "needs its gradient summed" in str(report)) == ((1,), True)


def test_a_mask_that_backward_draws_again():
    rng = np.random.default_rng(0)
    keep = rng.random(20) < 0.5
    report = check_gradients(
        lambda x: x * keep, lambda g, x: g * (rng.random(20) < 0.5), [normal(20)]
    )
    assert report.wrong == (0,)


def test_one_element_in_100_000_is_located():
    x = normal(1000, 100)
    report = check_gradients(np.square, lambda g, x: changed((617, 42), 1.01)(2 * g * x), [x])
    assert (report.cause, report.gradients[0].worst.index) == ("sparse", (617, 42))


def test_more_scattered_errors_than_the_search_looks_for_are_still_sparse():
    spoil = changed(np.random.default_rng(0).choice(4000, 20), 0)
    report = check_gradients(np.tanh, lambda g, x: spoil(tanh_backward(g, x)), [normal(4000)])
    assert report.cause == "sparse"


def test_a_sampled_pass_says_so():
    report = check_gradients(np.tanh, tanh_backward, [normal(5000)])
    assert (report.verdict, report.sampled, "sampled" in str(report)) == ("pass", True, True)
