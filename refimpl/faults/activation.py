"""Faults of activations."""

import numpy as np

from refimpl.core import Array
from refimpl.layers import GELU, Dropout, ReLU, Sigmoid, Softmax, Tanh
from refimpl.layers.activation import vectorized as right

from .fault import fault


@fault(Tanh)
def tanh_slope_from_input(x: Array, dy: Array) -> Array:
    """The slope 1 − y² is written with x in place of y."""
    return dy * (1 - x**2)


@fault(Tanh, "ignores-upstream")
def tanh_ignores_upstream(y: Array) -> Array:
    """It returns the local slope, and never multiplies by dy. A test with dy = 1 cannot see it."""
    return 1 - y**2


@fault(Tanh, direction="forward", inputs=lambda draw: [np.append(draw.values(4), [-800, 800])])
def tanh_from_exp(x: Array) -> Array:
    """tanh is built from exp, which overflows for a large x and leaves inf / inf."""
    return (np.exp(x) - np.exp(-x)) / (np.exp(x) + np.exp(-x))


@fault(Sigmoid, "non-finite", inputs=lambda draw: [np.append(draw.values(5), -800)])
def sigmoid_slope_overflows(x: Array, dy: Array) -> Array:
    """The textbook slope e⁻ˣ / (1 + e⁻ˣ)² is inf / inf for a very negative x."""
    return dy * np.exp(-x) / (1 + np.exp(-x)) ** 2


@fault(ReLU, "nonlinear-in-upstream")
def relu_masks_upstream(x: Array, dy: Array, negative_slope: float) -> Array:
    """It also drops negative upstream gradients, as guided backpropagation does on purpose."""
    return right.relu_backward(np, x, np.maximum(dy, 0), negative_slope)


@fault(ReLU, negative_slope=0.1)
def relu_forgets_the_leak(x: Array, dy: Array) -> Array:
    """Forward lets a little of a negative x through, but backward lets nothing back."""
    return np.where(x > 0, dy, 0)


@fault(GELU)
def gelu_other_approximation(x: Array, dy: Array, by_tanh: bool) -> Array:
    """Forward and backward use different formulas for Φ. They are within 0.001, but not equal."""
    return dy * right.gelu_slope(np, x, None, not by_tanh)


@fault(Softmax, "not-accumulated")
def softmax_diagonal_only(y: Array, dy: Array) -> Array:
    """Softmax is treated as elementwise, though each score moves every probability."""
    return dy * y * (1 - y)


@fault(Dropout, "scale")
def dropout_forgets_to_rescale(keep: Array | None, dy: Array) -> tuple[Array, None]:
    """Backward applies the mask, but not forward's factor of 1 / (1 − p)."""
    return right.dropout_backward(np, keep, dy, gain=1.0)
