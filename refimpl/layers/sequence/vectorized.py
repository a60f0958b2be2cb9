"""Sequence pooling on whole arrays. `bounds` stays on the host, where it steers the work."""

from types import ModuleType

import numpy as np

from refimpl.core import Array, Gradients

from ..reductions import total


def sequence_max_forward(
    xp: ModuleType, x: Array, bias: Array | None, bounds: Array, output_max_index: bool
) -> tuple[Array, Array]:
    """The segments of one length make a rectangular block, and are pooled together."""
    lengths = np.diff(bounds)
    y = xp.zeros((len(lengths), x.shape[1]), dtype=x.dtype)  # what an empty segment gives
    max_index = xp.full(y.shape, -1, dtype="int64")
    for length in np.unique(lengths[lengths > 0]).tolist():
        segments = np.flatnonzero(lengths == length)
        firsts, segments = xp.asarray(bounds[segments, None]), xp.asarray(segments)
        block = x[firsts + xp.arange(length)]  # (segments, length, features)
        y[segments] = block.max(axis=1)
        max_index[segments] = firsts + block.argmax(axis=1)  # the first tie, or the first NaN
    if output_max_index:
        return max_index, max_index
    return y if bias is None else y + bias, max_index


def sequence_max_backward(
    xp: ModuleType, x: Array, max_index: Array, dy: Array, bounds: Array
) -> Gradients:
    filled = xp.asarray(np.flatnonzero(np.diff(bounds)))
    dx = xp.zeros(x.shape, dtype=dy.dtype)
    dx[max_index[filled], xp.arange(x.shape[1])] = dy[filled]  # segments never share a row
    return dx, None, total(dy, 0)
