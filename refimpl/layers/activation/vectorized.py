"""Activations on whole arrays. `xp` is NumPy or CuPy."""

import importlib
import math
from types import ModuleType

from refimpl.core import Array


def tanh_forward(xp: ModuleType, x: Array) -> Array:
    return xp.tanh(x)


def tanh_backward(xp: ModuleType, y: Array, dy: Array) -> Array:
    return dy * (1 - xp.square(y))


def sigmoid_forward(xp: ModuleType, x: Array) -> Array:
    small = xp.exp(-xp.abs(x))  # at most 1, so nothing overflows
    return xp.where(x >= 0, 1, small) / (1 + small)


def sigmoid_backward(xp: ModuleType, y: Array, dy: Array) -> Array:
    return dy * (y * (1 - y))


def relu_forward(xp: ModuleType, x: Array, negative_slope: float) -> Array:
    if negative_slope == 0:
        return xp.maximum(x, 0)
    return xp.where(x > 0, x, negative_slope * x)


def relu_backward(xp: ModuleType, x: Array, dy: Array, negative_slope: float) -> Array:
    if negative_slope == 0:
        return xp.where(x <= 0, 0, dy)
    return xp.where(x > 0, dy, negative_slope * dy)


def gelu_gate(xp: ModuleType, x: Array, by_tanh: bool) -> Array:
    """Φ(x)."""
    if by_tanh:  # (1 + tanh u) / 2 is sigmoid(2u)
        return sigmoid_forward(xp, math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))
    special = "scipy.special" if xp.__name__ == "numpy" else "cupyx.scipy.special"
    return importlib.import_module(special).ndtr(x)


def gelu_forward(xp: ModuleType, x: Array, by_tanh: bool) -> Array:
    # The gate is flat beyond ±40. Clipping there keeps x³ finite, and avoids -inf · 0.
    return xp.maximum(x, -40) * gelu_gate(xp, xp.clip(x, -40, 40), by_tanh)


def gelu_backward(xp: ModuleType, x: Array, dy: Array, by_tanh: bool) -> Array:
    x = xp.clip(x, -40, 40)
    gate = gelu_gate(xp, x, by_tanh)
    if by_tanh:
        gate_slope = gate * (1 - gate) * math.sqrt(8 / math.pi) * (1 + 3 * 0.044715 * x * x)
    else:
        gate_slope = xp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return dy * (gate + x * gate_slope)


def softmax_forward(xp: ModuleType, x: Array, axis: int) -> Array:
    if x.size == 0:
        return x  # nothing has no peak
    powers = xp.exp(x - x.max(axis=axis, keepdims=True))
    return powers / powers.sum(axis=axis, keepdims=True)


def softmax_backward(xp: ModuleType, y: Array, dy: Array, axis: int) -> Array:
    return y * (dy - xp.sum(y * dy, axis=axis, keepdims=True))


def dropout_forward(xp: ModuleType, x: Array, keep: Array | None, gain: float) -> Array:
    return x if keep is None else x * keep * gain


def dropout_backward(
    xp: ModuleType, keep: Array | None, dy: Array, gain: float
) -> tuple[Array, None]:
    return dropout_forward(xp, dy, keep, gain), None
