"""How an array lies in memory. A fault can depend on that, so cases keep it."""

from collections.abc import Sequence

import numpy as np

from . import Array, Shape


def strides_of(array: Array) -> Shape:
    """The step along each axis, in elements."""
    return tuple(step // array.itemsize for step in array.strides)


def span(shape: Shape, strides: Sequence[int]) -> int:
    """The elements of memory from an array's first to its last, gaps included."""
    return 1 + sum(abs(step) * max(n - 1, 0) for n, step in zip(shape, strides, strict=True))


def with_strides(array: Array, strides: Sequence[int]) -> Array:
    """A writable copy with these steps, and zeros in its gaps. A step of 0 repeats one slice."""
    if not array.size:
        return array.copy()
    memory = np.zeros(span(array.shape, strides), array.dtype)
    first = span(array.shape, [min(step, 0) for step in strides]) - 1
    steps = [step * array.itemsize for step in strides]
    view: Array = np.ndarray(array.shape, array.dtype, memory, first * array.itemsize, steps)
    view[...] = array
    return view
