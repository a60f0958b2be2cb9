import numpy as np
import pytest

from refimpl import layers as L
from tests.support.edge_cases import CASES, check_edge_case


@pytest.mark.parametrize(("layer", "inputs", "y", "dx", "dy", "tolerance"), CASES)
def test_edge_case(backend, layer, inputs, y, dx, dy, tolerance):
    check_edge_case(backend, layer, inputs, y, dx, dy, tolerance)


@pytest.mark.parametrize(
    ("layer", "shapes", "result"),
    [
        (L.Mean(0), [(10**6, 2)], lambda run: run.output),
        (L.GlobalAvgPool2d(), [(1, 2, 1000, 1000)], lambda run: run.output),
        (L.BatchNorm(momentum=1), [(10**6, 2), *[(2,)] * 4], lambda run: run.saved["running_mean"]),
        (L.Add(), [(10**6, 2), (2,)], lambda run: run.backward(run.inputs[0])[1] / 10**6),
        (
            L.Linear(),
            [(10**6, 2), (2, 2), (2,)],
            lambda run: run.backward(run.inputs[0])[2] / 10**6,
        ),
    ],
)
def test_a_long_float32_sum_does_not_drift(layer, shapes, result):
    inputs = [np.full(shape, 0.1, np.float32) for shape in shapes]
    inputs[0] = np.moveaxis(np.moveaxis(inputs[0], 1, -1).copy(), -1, 1)  # channels last
    np.testing.assert_allclose(result(layer.forward(*inputs)), 0.1, rtol=1e-6)


@pytest.mark.parametrize("value", [1e7 / 3, 1e10, 1e20, 0.1])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("layer", "shape"), [(L.LayerNorm(1e-12), (2, 768)), (L.BatchNorm(1e-12), (8, 2, 14, 14))]
)
def test_a_constant_is_normalized_to_exactly_zero(layer, shape, dtype, value):
    assert not layer.forward(np.full(shape, value, dtype)).output.any()
