import numpy as np
import pytest

from refimpl import Case, layers
from refimpl.faults import FAULTS
from refimpl.gradcheck.profile import profile
from refimpl.gradcheck.spots import spot_check


def test_the_curve_and_its_secants_are_those_of_the_formula():
    x, dy = np.array([0.3, 0.7]), np.array([5.0, -2])
    along = profile(Case(layers.Tanh(), (x,), (dy,)), 0, (1,))
    h = along.steps
    np.testing.assert_allclose(
        along.curve, -2 * (np.tanh(along.positions) - np.tanh(0.7)), atol=1e-15
    )
    secants = -2 * (np.tanh(0.7 + h) - np.tanh(0.7 - h)) / (2 * h)
    np.testing.assert_allclose(along.secants["float64"].slopes[:12], secants[:12], rtol=1e-9)
    assert along.claim == pytest.approx(-2 / np.cosh(0.7) ** 2)
    assert x[1] == 0.7


def test_the_best_step_is_larger_in_float32_and_its_error_too():
    along = profile(layers.Softmax.example(), 0, (1, 1))
    narrow, wide = (np.abs(along.secants[p].slopes - along.claim) for p in ("float32", "float64"))
    assert along.steps[narrow.argmin()] > 10 * along.steps[wide.argmin()]
    assert wide.min() < 1e-10 < 1e-8 < narrow.min() < 1e-4
    assert along.secants["float32"].slopes[-1] == 0  # the step is lost in rounding


def test_a_spot_check_passes_every_layer(cls):
    case = cls.example()
    gradients = case.layer.forward(*case.inputs).backward(*case.grad_outputs)
    positions = [i for i, gradient in enumerate(gradients) if gradient is not None]
    report = spot_check(case, positions, "numpy", seed=0)
    assert (report.verdict, report.sampled, len(report.gradients)) == ("pass", True, len(positions))


@pytest.mark.parametrize(
    "name",
    [
        "conv_flipped_kernel",
        "conv_skips_last_element",
        "lrn_no_cross_term",
        "sigmoid_slope_overflows",
    ],
)
def test_a_spot_check_leaves_a_fault_to_the_checker(name):
    assert spot_check(FAULTS[name].example(), [0], "numpy", seed=0) is None
