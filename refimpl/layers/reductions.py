"""Sums for the vectorized code."""

import math
from types import ModuleType

from refimpl.core import Array, Shape


def total(a: Array, axes: int | Shape, keepdims: bool = False) -> Array:
    """The sum, added up in float64: in float32, a million ones may come out 1% wrong."""
    return a.sum(axis=axes, dtype="float64", keepdims=keepdims).astype(a.dtype)


def average(xp: ModuleType, a: Array, axes: Shape) -> Array:
    """The mean over `axes`, which are kept with length 1. For no values it is 0."""
    count = max(math.prod(a.shape[axis] for axis in axes), 1)
    mean = total(a, axes, keepdims=True) / count
    # The sum may overflow where the mean does not.
    return mean if xp.isfinite(mean).all() else total(a / count, axes, keepdims=True)


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    """The backward pass of broadcasting: a value that was used many times gets their sum."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    repeats = tuple(axis for axis, n in enumerate(padded) if n != gradient.shape[axis])
    return (total(gradient, repeats) if repeats else gradient).reshape(shape)
