import numpy as np
import pytest

from refimpl import Case, layers
from refimpl.gradcheck.profile import profile


def test_the_curve_and_its_secants_are_those_of_the_formula():
    x, dy = np.array([0.3, 0.7]), np.array([5.0, -2])
    line = profile(Case(layers.Tanh(), (x,), (dy,)), 0, (1,))
    h = line.steps
    np.testing.assert_allclose(
        line.curve, -2 * (np.tanh(line.positions) - np.tanh(0.7)), atol=1e-15
    )
    secants = -2 * (np.tanh(0.7 + h) - np.tanh(0.7 - h)) / (2 * h)
    np.testing.assert_allclose(line.secants["float64"].slopes[:12], secants[:12], rtol=1e-9)
    assert line.claim == pytest.approx(-2 / np.cosh(0.7) ** 2)
    assert x[1] == 0.7


def test_the_best_step_is_larger_in_float32_and_its_error_too():
    line = profile(layers.Softmax.example(), 0, (1, 1))
    narrow, wide = (np.abs(line.secants[p].slopes - line.claim) for p in ("float32", "float64"))
    assert line.steps[narrow.argmin()] > 10 * line.steps[wide.argmin()]
    assert wide.min() < 1e-10 < 1e-8 < narrow.min() < 1e-4
    assert line.secants["float32"].slopes[-1] == 0  # the step is lost in rounding
