"""Sums for the vectorized code.

They accumulate in float64. Along any axis but the last, NumPy adds one term after another, and in
float32 a million ones then come out 1% wrong.
"""

import math
from types import ModuleType

from refimpl.core import Array, Shape


def total(a: Array, axes: int | Shape) -> Array:
    return a.sum(axis=axes, dtype="float64").astype(a.dtype)


def average(xp: ModuleType, a: Array, axes: Shape) -> Array:
    """The mean over `axes`, which are kept with length 1. For no values it is 0."""
    count = max(math.prod(a.shape[axis] for axis in axes), 1)
    mean = a.sum(axis=axes, keepdims=True, dtype="float64") / count
    if not xp.isfinite(mean).all():  # the sum may overflow where the mean does not
        mean = (a / count).sum(axis=axes, keepdims=True, dtype="float64")
    return mean.astype(a.dtype)


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    """The backward pass of broadcasting: a value that was used many times gets their sum."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    repeated = tuple(axis for axis, n in enumerate(padded) if n != gradient.shape[axis])
    return (total(gradient, repeated) if repeated else gradient).reshape(shape)
