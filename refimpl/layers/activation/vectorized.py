"""Activations on whole arrays. `xp` is NumPy or CuPy."""

import math
from types import ModuleType

from refimpl.core import Array, chunks

from ..masks import only_where, select
from ..reductions import dot, lines_apart
from . import gaussian


def tanh_forward(xp: ModuleType, x: Array) -> Array:
    return chunks.ufunc(xp.tanh, x)


@chunks.split("y", "dy")
def tanh_backward(xp: ModuleType, y: Array, dy: Array) -> Array:
    return dy * (1 - xp.square(y))


@chunks.split("x")
def sigmoid_forward(xp: ModuleType, x: Array) -> Array:
    small = xp.exp(-xp.abs(x))  # at most 1, so nothing overflows
    return xp.maximum(small, x >= 0) / (1 + small)  # the top is 1 from zero on


@chunks.split("y", "dy")
def sigmoid_backward(xp: ModuleType, y: Array, dy: Array) -> Array:
    return dy * (y * (1 - y))


@chunks.split("x")
def relu_forward(xp: ModuleType, x: Array, negative_slope: float) -> Array:
    if negative_slope == 0:
        return xp.maximum(x, 0)
    return select(xp, x > 0, x, negative_slope * x)


@chunks.split("x", "dy")
def relu_backward(xp: ModuleType, x: Array, dy: Array, negative_slope: float) -> Array:
    if negative_slope == 0:
        return only_where(xp, ~(x <= 0), dy)  # NaN lets it through
    return select(xp, x > 0, dy, negative_slope * dy)


def gelu_gate(xp: ModuleType, x: Array, by_tanh: bool) -> Array:
    """Φ(x)."""
    if by_tanh:  # (1 + tanh u) / 2 is sigmoid(2u)
        return sigmoid_forward(xp, math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))
    return gaussian.cumulative(xp, x)


@chunks.split("x")
def gelu_forward(xp: ModuleType, x: Array, by_tanh: bool) -> Array:
    # The gate is flat beyond ±40. Clipping there keeps x³ finite, and avoids -inf · 0.
    return xp.maximum(x, -40) * gelu_gate(xp, xp.clip(x, -40, 40), by_tanh)


@chunks.split("x", "dy")
def gelu_backward(xp: ModuleType, x: Array, dy: Array, by_tanh: bool) -> Array:
    x = xp.clip(x, -40, 40)
    gate = gelu_gate(xp, x, by_tanh)
    if by_tanh:
        gate_slope = gate * (1 - gate) * math.sqrt(8 / math.pi) * (1 + 3 * 0.044715 * x * x)
    else:
        gate_slope = gaussian.density(xp, x)
    return dy * (gate + x * gate_slope)


@chunks.split("x", whole="axis")
def softmax_forward(xp: ModuleType, x: Array, axis: int) -> Array:
    if x.size == 0:
        return x  # nothing has no peak
    x = lines_apart(x, axis)
    powers = xp.exp(x - x.max(axis=axis, keepdims=True))
    powers /= dot(powers, None, axis).astype(x.dtype)
    return powers


@chunks.split("y", "dy", whole="axis")
def softmax_backward(xp: ModuleType, y: Array, dy: Array, axis: int) -> Array:
    return y * (dy - dot(y, dy, axis).astype(y.dtype))


@chunks.split("x", "keep")
def dropout_forward(xp: ModuleType, x: Array, keep: Array | None, gain: float) -> Array:
    return x if keep is None else x * keep * gain


@chunks.split("dy", "keep")
def dropout_backward(
    xp: ModuleType, keep: Array | None, dy: Array, gain: float
) -> tuple[Array, None]:
    return dropout_forward(xp, dy, keep, gain), None
