import json

import numpy as np
import pytest

import refimpl
from tests.gradcheck.functions import normal, tanh_backward


def linear(x, weight):
    return x * weight


@pytest.fixture
def failed():
    inputs = [np.array([1.0, 2, 4]), np.array([3.0, 5, 7])]
    return refimpl.check_gradients(
        linear, lambda g, x, weight: (g * weight, -g * x), inputs, grad_outputs=[np.full(3, 2.0)]
    )


def test_text(failed):
    lines = str(failed).splitlines()
    assert lines[0].startswith("PASS  gradient of x: all 3 elements agree")
    assert lines[1] == "FAIL  gradient of weight: 3 of 3 elements are wrong"
    assert lines[2].startswith("      worst at [2]: backward gave -8, finite differences 8 ± ")
    assert lines[3] == "      likely cause: sign. It is exactly minus the true gradient."


def test_json_is_strict_even_with_nan():
    report = refimpl.check_gradients(np.tanh, lambda g, x: g * np.nan, [normal(2)])
    data = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert (data["verdict"], data["wrong"], data["cause"]) == ("fail", [0], "non-finite")
    assert data["gradients"][0]["worst"]["analytic"] == "nan"


def test_a_notebook_gets_the_maps_and_the_curve(failed):
    traces = failed._repr_mimebundle_()["application/vnd.plotly.v1+json"]["data"]
    analytic, numeric, error = (trace["z"] for trace in traces[-5:] if trace["type"] == "heatmap")
    np.testing.assert_allclose(
        [analytic, numeric, error], [[[-2, -4, -8]], [[2, 4, 8]], [[4, 8, 16]]]
    )
    np.testing.assert_allclose(traces[-1]["y"][3:], 16, rtol=1e-3)  # a bug's error does not shrink


def test_the_curve_of_a_right_gradient_is_a_v():
    errors = refimpl.check_gradients(np.tanh, tanh_backward, [0.7]).gradients[0].worst.errors
    assert min(errors) < 1e-9 < 1e-4 < min(errors[0], errors[-1])


def test_the_same_seed_gives_the_same_report():
    texts = [
        str(refimpl.check_gradients(np.tanh, lambda g, x: g, [normal(4)], seed))
        for seed in (1, 1, 2)
    ]
    assert texts[0] == texts[1] != texts[2]


@pytest.mark.parametrize(
    "backward", [lambda g, x: g, lambda g, x: None], ids=["fail", "inconclusive"]
)
def test_assert_gradients_raises_unless_it_passes(backward):
    assert refimpl.assert_gradients(np.tanh, tanh_backward, [normal(3)])
    with pytest.raises(AssertionError, match=r"FAIL|INCONCLUSIVE") as caught:
        refimpl.assert_gradients(np.tanh, backward, [normal(3)])
    assert isinstance(caught.value, refimpl.RefimplError)
    assert not caught.value.report
