"""Faults of pooling, over images and over sequences."""

import math
from typing import Any

import numpy as np

from refimpl.core import Array, Draw
from refimpl.layers import AvgPool2d, MaxPool2d, SequenceMax
from refimpl.layers.pooling import vectorized as right
from refimpl.layers.windows import Windows, col2im, im2col

from .fault import fault

PADDLE = "PaddlePaddle, 2016"


def tied_image(draw: Draw) -> list[Array]:
    x = draw.values(1, 1, 4, 4)
    x[0, 0, 0, :2] = 3
    return [x]


def peaked_image(draw: Draw) -> list[Array]:
    x = draw.values(1, 1, 4, 4)
    x[0, 0, 1, 1] = 3
    return [x]


def tied_sequences(draw: Draw) -> list[Array]:
    x = draw.values(5, 3)
    x[:2] = 3
    return [x, np.array([0, 3, 5])]


@fault(MaxPool2d, "ties", origin=PADDLE, inputs=tied_image)
def max_pool_pays_every_tie(
    x: Array, y: Array, max_index: Array, dy: Array, windows: Windows, used: Any
) -> Array:
    """Backward pays every pixel that equals the maximum, so a tie multiplies the gradient."""
    return right.max_pool_backward(np, x, y, max_index, dy, windows, used, ties="all")


@fault(MaxPool2d, origin=PADDLE)
def max_pool_non_square(x: Array, y: Array, dy: Array, windows: Windows, used: Any) -> Array:
    """Backward looks up each window's maximum with the output's height as the length of a row.
    On a square output the two are equal, and nothing shows."""
    rows, columns = np.indices(windows.count)
    planes = y.reshape(*y.shape[:2], math.prod(windows.count))
    looked_up = planes.take(rows * windows.count[0] + columns, axis=2, mode="clip")
    wins = im2col(np, x[used], windows, math.nan) == looked_up[:, None]
    dx = np.zeros(x.shape)
    dx[used] = col2im(np, np.where(wins, dy[:, None], 0), windows)
    return dx


@fault(MaxPool2d, "not-accumulated", inputs=peaked_image, stride=1)
def max_pool_overwrites(x: Array, max_index: Array, dy: Array) -> Array:
    """The gradient is stored at the winner, and not added, so overlapping windows lose theirs."""
    dx = np.zeros((*x.shape[:2], math.prod(x.shape[2:])))
    n, c, i, j = np.nonzero(max_index >= 0)
    dx[n, c, max_index[n, c, i, j]] = dy[n, c, i, j]
    return dx.reshape(x.shape)


@fault(MaxPool2d, direction="forward", padding=1, inputs=lambda d: [-abs(d.values(1, 1, 4, 4))])
def max_pool_pads_with_zero(x: Array, windows: Windows, used: Any) -> tuple[Array, Array]:
    """The padding is zeros, which beat every negative pixel."""
    y = im2col(np, x[used], windows).max(axis=1)
    return y, right.max_pool_forward(np, x, windows, used)[1]


@fault(AvgPool2d, "border", padding=1, count_include_pad=False)
def avg_pool_fixed_divisor(x: Array, dy: Array, windows: Windows, used: Any) -> Array:
    """Forward divides by the pixels that a window really covers, but backward by its full size."""
    covered = right.divisors(np, dy, windows, count_include_pad=False)
    scaled = dy * covered / math.prod(windows.kernel)
    return right.avg_pool_backward(np, x, scaled, windows, used, count_include_pad=False)


@fault(
    SequenceMax,
    "nonlinear-in-upstream",
    origin="PyTorch 2.13, segment_reduce",
    inputs=tied_sequences,
)
def sequence_max_splits_only_positive(
    x: Array, max_index: Array, dy: Array, bounds: Array
) -> tuple[Array | None, ...]:
    """Tied rows share a positive gradient, but each gets the whole of a negative one."""
    dx = np.zeros(x.shape)
    for s in np.flatnonzero(np.diff(bounds)):
        rows = slice(bounds[s], bounds[s + 1])
        tied = x[rows] == x[max_index[s], np.arange(x.shape[1])]
        dx[rows] = tied * np.where(dy[s] > 0, dy[s] / tied.sum(axis=0), dy[s])
    return dx, None, dy.sum(axis=0)
