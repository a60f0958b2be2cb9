"""Pooling, one window at a time.

(i, j) is a window, and (row, column) a pixel in it. Rows and columns before `start` count as
padding, and padding is never visited: it cannot win a max, and adds nothing to a sum.
"""

import math

from refimpl.core import Array, Pair

from ..scalars import beats


def reach(
    window: int, axis: int, length: int,
    kernel: Pair, stride: Pair, padding: Pair, dilation: Pair, start: Pair,
) -> range:  # fmt: skip
    """The real rows (axis 0) or columns (axis 1) that a window covers."""
    first = start[axis] - padding[axis] + window * stride[axis]
    end = min(first + (kernel[axis] - 1) * dilation[axis] + 1, length)
    while first < start[axis]:
        first += dilation[axis]
    return range(first, end, dilation[axis])


def max_pool_forward(
    x: Array, y: Array, max_index: Array,
    kernel: Pair, stride: Pair, padding: Pair, dilation: Pair, start: Pair,
) -> None:  # fmt: skip
    """The largest pixel of each window, and where it lies (row · width + column)."""
    samples, channels, height, width = x.shape
    for n in range(samples):
        for c in range(channels):
            for i in range(y.shape[2]):
                rows = reach(i, 0, height, kernel, stride, padding, dilation, start)
                for j in range(y.shape[3]):
                    columns = reach(j, 1, width, kernel, stride, padding, dilation, start)
                    best, winner = -math.inf, -1
                    for row in rows:
                        for column in columns:
                            if winner < 0 or beats(x[n, c, row, column], best):
                                best, winner = x[n, c, row, column], row * width + column
                    y[n, c, i, j] = best
                    max_index[n, c, i, j] = winner


def max_pool_backward(
    x: Array, y: Array, max_index: Array, dy: Array, dx: Array, pay_ties: bool, split: bool,
    kernel: Pair, stride: Pair, padding: Pair, dilation: Pair, start: Pair,
) -> None:  # fmt: skip
    """Only a window's winner moved its output, so only the winner gets its gradient."""
    samples, channels, height, width = x.shape
    for n in range(samples):
        for c in range(channels):
            for i in range(y.shape[2]):
                rows = reach(i, 0, height, kernel, stride, padding, dilation, start)
                for j in range(y.shape[3]):
                    winner = max_index[n, c, i, j]
                    if winner < 0:
                        continue  # a dilated window can straddle the whole image
                    if not pay_ties or math.isnan(y[n, c, i, j]):
                        # Overlapping windows add.
                        dx[n, c, winner // width, winner % width] += dy[n, c, i, j]
                        continue
                    columns = reach(j, 1, width, kernel, stride, padding, dilation, start)
                    tied = 0
                    for row in rows:
                        for column in columns:
                            if x[n, c, row, column] == y[n, c, i, j]:
                                tied += 1
                    share = dy[n, c, i, j] / tied if split else dy[n, c, i, j]
                    for row in rows:
                        for column in columns:
                            if x[n, c, row, column] == y[n, c, i, j]:
                                dx[n, c, row, column] += share


def divisor(
    i: int, j: int, height: int, width: int,
    kernel: Pair, stride: Pair, padding: Pair, start: Pair, count_include_pad: bool,
) -> int:  # fmt: skip
    """The cells that an average counts. What hangs over beyond the padding never counts."""
    count = 1
    for axis, window, length in ((0, i, height), (1, j, width)):
        margin = padding[axis] if count_include_pad else 0
        first = start[axis] - padding[axis] + window * stride[axis]
        count *= min(first + kernel[axis], length + margin) - max(first, start[axis] - margin)
    return count


def avg_pool_forward(
    x: Array, y: Array,
    kernel: Pair, stride: Pair, padding: Pair, start: Pair, count_include_pad: bool,
) -> None:  # fmt: skip
    """The mean of each window. Dividing before adding keeps huge values from overflowing."""
    samples, channels, height, width = x.shape
    for i in range(y.shape[2]):
        rows = reach(i, 0, height, kernel, stride, padding, (1, 1), start)
        for j in range(y.shape[3]):
            columns = reach(j, 1, width, kernel, stride, padding, (1, 1), start)
            count = divisor(i, j, height, width, kernel, stride, padding, start, count_include_pad)
            for n in range(samples):
                for c in range(channels):
                    for row in rows:
                        for column in columns:
                            y[n, c, i, j] += x[n, c, row, column] / count


def avg_pool_backward(
    dy: Array, dx: Array,
    kernel: Pair, stride: Pair, padding: Pair, start: Pair, count_include_pad: bool,
) -> None:  # fmt: skip
    """Each pixel gets an equal share from every window that covers it."""
    samples, channels, height, width = dx.shape
    for i in range(dy.shape[2]):
        rows = reach(i, 0, height, kernel, stride, padding, (1, 1), start)
        for j in range(dy.shape[3]):
            columns = reach(j, 1, width, kernel, stride, padding, (1, 1), start)
            count = divisor(i, j, height, width, kernel, stride, padding, start, count_include_pad)
            for n in range(samples):
                for c in range(channels):
                    for row in rows:
                        for column in columns:
                            dx[n, c, row, column] += dy[n, c, i, j] / count


def global_avg_pool_forward(x: Array, y: Array) -> None:
    samples, channels, height, width = x.shape
    for n in range(samples):
        for c in range(channels):
            for row in range(height):
                for column in range(width):
                    y[n, c, 0, 0] += x[n, c, row, column] / (height * width)


def global_avg_pool_backward(dy: Array, dx: Array) -> None:
    samples, channels, height, width = dx.shape
    for n in range(samples):
        for c in range(channels):
            for row in range(height):
                for column in range(width):
                    dx[n, c, row, column] = dy[n, c, 0, 0] / (height * width)
