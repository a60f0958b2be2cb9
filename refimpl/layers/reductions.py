"""Sums for the vectorized code.

They accumulate in float64. Along any axis but the last, NumPy adds one term after another, and in
float32 a million ones then come out 1% wrong.
"""

import math
from types import ModuleType

import numpy as np

from refimpl.core import Array, Shape

LARGE = 2048  # elements, from which a faster method repays its extra steps
SHORTEST_ROW, LONGEST_ROW = 8, 4096  # for BLAS, which keeps dozens of partial sums for a row
FOLDS = 32  # terms that are added one after another in float32


def is_large(a: Array) -> bool:
    return a.size >= LARGE and isinstance(a, np.ndarray)


def total(a: Array, axes: int | Shape) -> Array:
    return a.sum(axis=axes, dtype="float64").astype(a.dtype)


def lines_apart(a: Array, axis: int) -> Array:
    """The same values. But NumPy pays for each row, so short lines are laid across the rows."""
    if is_large(a) and a.shape[axis] < 32 and a.strides[axis] == a.itemsize:
        return np.moveaxis(np.ascontiguousarray(np.moveaxis(a, axis, 0)), 0, axis)
    return a


def dot(a: Array, b: Array | None, axes: int | Shape) -> Array:
    """The sum of a · b, or of a alone, over `axes`, which are kept with length 1.

    Converting every term to float64 is slow. So a short stretch is first summed in the arrays' own
    precision, as the cells of a matrix product are.
    """
    axes = axes if isinstance(axes, tuple) else (axes % a.ndim,)
    if is_large(a):
        sums = _along_rows(a, b, axes)
        if sums is None and 0 in axes:
            sums = _down_columns(a, b)
        if sums is not None:
            a, b = sums, None
    terms = a if b is None else a * b
    return terms.sum(axis=axes, keepdims=True, dtype="float64").astype(a.dtype, copy=False)


def _along_rows(a: Array, b: Array | None, axes: Shape) -> Array | None:
    """Sums over as many of the last axes as make a row for BLAS, if any do."""
    first = a.ndim
    while first - 1 in axes and math.prod(a.shape[first - 1 :]) <= LONGEST_ROW:
        first -= 1
    length = math.prod(a.shape[first:])
    if length < SHORTEST_ROW or a.strides[-1] != a.itemsize:
        return None
    rows = (*a.shape[:first], length)
    other = np.ones(length, a.dtype) if b is None else b.reshape(rows)
    return np.vecdot(a.reshape(rows), other).reshape(rows[:-1] + (1,) * (a.ndim - first))


def _down_columns(a: Array, b: Array | None) -> Array | None:
    """Sums of a few rows each, with no array of all the products."""
    even = len(a) // FOLDS * FOLDS
    folded = [f[:even].reshape(FOLDS, -1, *a.shape[1:]) for f in (a, b) if f is not None and even]
    if not folded:
        return None
    sums = np.einsum("f...->..." if b is None else "f...,f...->...", *folded)
    sums[0] += (a[even:] if b is None else a[even:] * b[even:]).sum(axis=0)
    return sums if np.isfinite(sums).all() else None  # einsum alone reports no overflow


def mean_product(xp: ModuleType, a: Array, b: Array | None, axes: Shape) -> Array:
    """The `average` of a · b, or of a alone, by way of `dot`."""
    sums = dot(a, b, axes)
    if a.size and xp.isfinite(sums).all():
        return sums / (a.size // sums.size)
    return average(xp, a if b is None else a * b, axes)


def average(xp: ModuleType, a: Array, axes: Shape) -> Array:
    """The mean over `axes`, which are kept with length 1. For no values it is 0."""
    count = max(math.prod(a.shape[axis] for axis in axes), 1)
    mean = a.sum(axis=axes, keepdims=True, dtype="float64") / count
    if not xp.isfinite(mean).all():  # the sum may overflow where the mean does not
        mean = (a / count).sum(axis=axes, keepdims=True, dtype="float64")
    return mean.astype(a.dtype)


def repeats(shape: Shape, broadcast: Shape) -> Shape:
    """The axes along which broadcasting repeats an array of this shape."""
    padded = (1,) * (len(broadcast) - len(shape)) + shape
    return tuple(axis for axis, n in enumerate(padded) if n != broadcast[axis])


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    """The backward pass of broadcasting: a value that was used many times gets their sum."""
    axes = repeats(shape, gradient.shape)
    return (total(gradient, axes) if axes else gradient).reshape(shape)
