"""Sequence pooling on whole arrays. `bounds` stays on the host, where it steers the work."""

from types import ModuleType

import numpy as np

from refimpl.core import Array

from ..reductions import total


def sequence_max_forward(
    xp: ModuleType, x: Array, bias: Array | None, bounds: Array, output_max_index: bool
) -> tuple[Array, Array]:
    """Segments of like length go together, each padded by repeating its last row.

    A repeat never wins, since the first of equal rows does. Within a group the lengths differ by
    less than a factor of two, so the padding never doubles the work.
    """
    firsts, lengths = bounds[:-1], np.diff(bounds)
    y = xp.zeros((len(lengths), x.shape[1]), dtype=x.dtype)
    max_index = xp.full(y.shape, -1, dtype="int64")
    octaves = np.frexp(lengths)[1]
    for octave in np.unique(octaves[lengths > 0]):
        group = np.flatnonzero(octaves == octave)
        steps = np.minimum(np.arange(lengths[group].max()), lengths[group, None] - 1)
        block = x[xp.asarray(firsts[group, None] + steps)]  # (segments, steps, features)
        best = block.max(axis=1)
        wins = (block == best[:, None]) | xp.isnan(block)  # argmax then finds the first
        y[xp.asarray(group)] = best
        max_index[xp.asarray(group)] = xp.asarray(firsts[group, None]) + wins.argmax(axis=1)
    if output_max_index:
        return max_index, max_index
    return (y if bias is None else y + bias), max_index


def sequence_max_backward(
    xp: ModuleType, x: Array, max_index: Array, dy: Array,
    need_dx: bool, need_dbias: bool, bounds: Array,
) -> tuple[Array | None, None, Array | None]:  # fmt: skip
    dx = None
    if need_dx:
        filled = xp.asarray(np.flatnonzero(np.diff(bounds)))
        dx = xp.zeros(x.shape, dtype=dy.dtype)
        dx[max_index[filled], xp.arange(x.shape[1])] = dy[filled]  # segments never share a row
    return dx, None, total(dy, 0) if need_dbias else None
