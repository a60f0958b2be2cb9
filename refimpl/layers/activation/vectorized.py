"""Activations on whole arrays. `xp` is NumPy or CuPy.

`chunks.split` lets a large array come a chunk at a time. `out` is then the place for the result.
"""

import math
from types import ModuleType

from refimpl.core import Array
from refimpl.core.running import chunks

from ..masks import only_where, select
from ..reductions import dot, lines_apart
from . import gaussian


@chunks.split("x", into=["out"])
def tanh_forward(xp: ModuleType, x: Array, out: Array = None) -> Array:
    return xp.tanh(x, out=out)


@chunks.split("y", "dy", into=["out"])
def tanh_backward(xp: ModuleType, y: Array, dy: Array, out: Array = None) -> Array:
    return xp.multiply(dy, 1 - xp.square(y), out=out)


@chunks.split("x", into=["out"])
def sigmoid_forward(xp: ModuleType, x: Array, out: Array = None) -> Array:
    small = xp.exp(-xp.abs(x))  # at most 1, so nothing overflows
    return xp.divide(xp.maximum(small, x >= 0), 1 + small, out=out)  # from zero on, the top is 1


@chunks.split("y", "dy", into=["out"])
def sigmoid_backward(xp: ModuleType, y: Array, dy: Array, out: Array = None) -> Array:
    return xp.multiply(dy, (1 - y) * y, out=out)


@chunks.split("x", into=["out"])
def relu_forward(xp: ModuleType, x: Array, negative_slope: float, out: Array = None) -> Array:
    if negative_slope == 0:
        return x.clip(0, math.inf, out=out)
    if 0 < negative_slope < 1:
        return xp.maximum(x, negative_slope * x, out=out)
    return select(xp, x > 0, x, negative_slope * x)


@chunks.split("x", "dy", into=["out"])
def relu_backward(
    xp: ModuleType, x: Array, dy: Array, negative_slope: float, out: Array = None
) -> Array:
    if negative_slope == 0:
        return only_where(xp, ~(x <= 0), dy, out)  # a NaN in x lets dy through
    return select(xp, x > 0, dy, negative_slope * dy)


def gelu_gate(xp: ModuleType, x: Array, by_tanh: bool) -> Array:
    """Φ(x)."""
    if by_tanh:  # (1 + tanh u) / 2 is sigmoid(2u)
        return sigmoid_forward(xp, math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))
    return gaussian.cumulative(xp, x)


@chunks.split("x", into=["out"])
def gelu_forward(xp: ModuleType, x: Array, by_tanh: bool, out: Array = None) -> Array:
    # The gate is flat beyond ±40. Clipping there keeps x³ finite, and avoids -inf · 0.
    gate = gelu_gate(xp, x.clip(-40, 40), by_tanh)
    return xp.multiply(x.clip(-40, math.inf), gate, out=out)


@chunks.split("x", "y", "dy", into=["out"])
def gelu_backward(
    xp: ModuleType, x: Array, y: Array, dy: Array, by_tanh: bool, out: Array = None
) -> Array:
    x = x.clip(-40, 40)
    gate = y.clip(-40, 40) / x  # much less work than Φ(x) again
    if (tiny := abs(x) < 1e-30).any():
        gate = xp.where(tiny, 0.5, gate)
    if by_tanh:
        gate_slope = gate * (1 - gate) * math.sqrt(8 / math.pi) * (1 + 3 * 0.044715 * x * x)
    else:
        gate_slope = gaussian.density(xp, x)
    return xp.multiply(dy, gate_slope * x + gate, out=out)


def below_peak(xp: ModuleType, x: Array, axis: int, out: Array = None) -> Array:
    """x - max x, whose exp cannot overflow."""
    apart = lines_apart(x, axis)
    peak = apart.max(axis=axis, keepdims=True)
    return xp.subtract(apart, peak, out=out if apart is x else None)


@chunks.split("x", whole="axis", into=["out"])
def softmax_forward(xp: ModuleType, x: Array, axis: int, out: Array = None) -> Array:
    if x.size == 0:
        return x  # nothing has no peak
    y = below_peak(xp, x, axis, out)
    xp.exp(y, out=y)
    y /= dot(y, None, axis)
    return y


@chunks.split("y", "dy", whole="axis", into=["out"])
def softmax_backward(xp: ModuleType, y: Array, dy: Array, axis: int, out: Array = None) -> Array:
    dx = xp.subtract(dy, dot(y, dy, axis), out=out)
    dx *= y
    return dx


@chunks.split("x", "keep")
def dropout_forward(xp: ModuleType, x: Array, keep: Array | None, gain: float) -> Array:
    return x if keep is None else x * keep * gain


@chunks.split("dy", "keep")
def dropout_backward(
    xp: ModuleType, keep: Array | None, dy: Array, gain: float
) -> tuple[Array, None]:
    return dropout_forward(xp, dy, keep, gain), None
