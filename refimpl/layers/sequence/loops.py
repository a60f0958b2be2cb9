"""Sequence pooling, one column at a time. Segment s holds rows bounds[s] to bounds[s + 1]."""

from refimpl.core import Array

from ..scalars import beats


def sequence_max_forward(
    x: Array, bias: Array | None, y: Array, max_index: Array, bounds: Array, output_max_index: bool
) -> None:
    """The largest value of each column in each segment, and the row that holds it."""
    segments, features = y.shape
    for s in range(segments):
        for d in range(features):
            best, winner = 0.0, -1  # what an empty segment gives
            for row in range(bounds[s], bounds[s + 1]):
                if winner < 0 or beats(x[row, d], best):
                    best, winner = x[row, d], row
            max_index[s, d] = winner
            if output_max_index:
                y[s, d] = winner
            else:
                y[s, d] = best if bias is None else best + bias[d]


def sequence_max_backward(
    max_index: Array, dy: Array, dx: Array, dbias: Array, need_dx: bool, need_dbias: bool
) -> None:
    """The winning row takes the whole gradient. The bias came after the max, so it always does."""
    segments, features = dy.shape
    for s in range(segments):
        for d in range(features):
            if need_dx and max_index[s, d] >= 0:
                dx[max_index[s, d], d] = dy[s, d]
            if need_dbias:
                dbias[d] += dy[s, d]
