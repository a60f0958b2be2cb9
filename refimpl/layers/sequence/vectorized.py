"""Sequence pooling on whole arrays. `bounds` stays on the host, where it steers the work."""

from types import ModuleType

import numpy as np

from refimpl.core import Array
from refimpl.core.running import chunks

from .. import reductions
from ..masks import first_true

LONGEST = 1024  # rows of one segment that are gathered at once


def padded_max(xp: ModuleType, x: Array, firsts: Array, lengths: Array) -> tuple[Array, Array]:
    """The maxima of some segments and their rows. Each segment is padded by repeating its last row.

    A repeat never wins, since the first of equal rows does.
    """
    steps = xp.minimum(xp.arange(int(lengths.max()))[:, None], lengths - 1)
    block = xp.take(x, firsts + steps, axis=0)  # (steps, segments, features)
    best = block.max(axis=0)
    wins = block == best
    if xp.isnan(best).any():
        wins = wins | xp.isnan(block)
    return best, firsts[:, None] + first_true(xp, wins)


def segment_max(xp: ModuleType, x: Array, bounds: Array) -> tuple[Array, Array]:
    """Segments go together in order of length, and in groups whose lengths differ by less than
    a factor of two. So there is little padding, and it never doubles the work."""
    x = xp.ascontiguousarray(x)  # or `take` would do so at every call
    firsts, lengths = bounds[:-1], bounds[1:] - bounds[:-1]
    y = xp.zeros((len(lengths), x.shape[1]), dtype=x.dtype)
    max_index = xp.full(y.shape, -1, dtype="int64")

    def pool(_: Array, firsts: Array, lengths: Array) -> tuple[Array, Array]:
        return padded_max(xp, x, firsts[:, 0], lengths[:, 0])

    order = np.argsort(lengths, kind="stable")
    octaves = np.frexp(lengths[order])[1]
    if y.size * lengths.max(initial=0) < reductions.LARGE:  # then padding costs less than a group
        octaves[octaves > 0] = octaves.max(initial=0)
    for octave in set(octaves.tolist()) - {0}:
        group = order[octaves == octave]
        rows, spans = xp.asarray(group), [xp.asarray(a[group, None]) for a in (firsts, lengths)]
        y[rows], max_index[rows] = chunks.apply(pool, y[rows], *spans, whole=1, cost=2.0**octave)
    return y, max_index


def sequence_max_forward(
    xp: ModuleType, x: Array, bias: Array | None, bounds: Array, output_max_index: bool
) -> tuple[Array, Array]:
    if np.diff(bounds).max(initial=0) <= LONGEST:
        y, max_index = segment_max(xp, x, bounds)
    else:  # pool shorter pieces, and then the pieces' winners
        pieces = np.union1d(bounds, np.arange(0, len(x), LONGEST))
        best, rows = segment_max(xp, x, pieces)
        y, piece = segment_max(xp, best, np.searchsorted(pieces, bounds))
        max_index = xp.where(piece < 0, -1, xp.take_along_axis(rows, xp.maximum(piece, 0), axis=0))
    if output_max_index:
        return max_index, max_index
    if bias is not None:
        y += bias
    return y, max_index


def sequence_max_backward(
    xp: ModuleType, x: Array, max_index: Array, dy: Array,
    need_dx: bool, need_dbias: bool, bounds: Array,
) -> tuple[Array | None, None, Array | None]:  # fmt: skip
    dx = None
    if need_dx:
        filled = xp.asarray(np.flatnonzero(bounds[1:] > bounds[:-1]))
        dx, features = xp.zeros(x.shape, dtype=dy.dtype), xp.arange(x.shape[1])
        for some, _ in chunks.tiles(dy[: len(filled)], whole=1):
            cells = max_index[filled[some]] * x.shape[1] + features
            dx.reshape(-1)[cells] = dy[filled[some]]  # segments never share a row
    return dx, None, reductions.total(dy, 0) if need_dbias else None
