"""Pooling on whole arrays. `used` is the part of x from `start` on, where the windows lie."""

import math
from dataclasses import replace
from types import ModuleType
from typing import Any

from refimpl.core import Array

from ..reductions import average
from ..windows import Windows, col2im, im2col


def pixel_numbers(xp: ModuleType, x: Array, windows: Windows, used: Any) -> Array:
    """For each cell of each window: its row · width + column, or -1 for padding."""
    numbers = xp.arange(math.prod(x.shape[2:]), dtype="int64").reshape(1, 1, *x.shape[2:])
    return im2col(xp, numbers[used], windows, fill=-1)


def max_pool_forward(xp: ModuleType, x: Array, windows: Windows, used: Any) -> tuple[Array, Array]:
    cells = im2col(xp, x[used], windows, fill=-math.inf)  # axis 1 runs through a window
    y = cells.max(axis=1)
    wins = (cells == y[:, None]) | xp.isnan(cells)
    # Of several winners, the first has the most pixels left to go. Padding gets none.
    numbers, pixels = pixel_numbers(xp, x, windows, used), math.prod(x.shape[2:])
    to_go = (wins * xp.where(numbers < 0, 0, pixels - numbers)).max(axis=1)
    return y, xp.where(to_go > 0, pixels - to_go, -1)


def max_pool_backward(
    xp: ModuleType,
    x: Array,
    y: Array,
    max_index: Array,
    dy: Array,
    windows: Windows,
    used: Any,
    ties: str,
) -> Array:
    dx = xp.zeros(x.shape, dtype=dy.dtype)
    if ties == "first":
        planes = xp.arange(0, x.size, math.prod(x.shape[2:])).reshape(*x.shape[:2], 1, 1)
        won = max_index >= 0  # a dilated window may miss the image
        xp.add.at(dx.reshape(-1), (planes + max_index)[won], dy[won])  # overlapping windows add
        return dx
    wins = im2col(xp, x[used], windows, fill=math.nan) == y[:, None]
    wins |= pixel_numbers(xp, x, windows, used) == max_index[:, None]  # NaN ties with nothing
    share = dy / wins.sum(axis=1, dtype=dy.dtype) if ties == "split" else dy
    dx[used] = col2im(xp, xp.where(wins, share[:, None], 0), windows)
    return dx


def divisors(xp: ModuleType, like: Array, windows: Windows, count_include_pad: bool) -> Array:
    """What each window divides by: the sum, over that window, of ones in the cells that count."""
    if count_include_pad:  # treat the padding as part of the image
        image = tuple(n + 2 * p for n, p in zip(windows.image, windows.padding, strict=True))
        windows = replace(windows, image=image, padding=(0,) * len(image))
    return im2col(xp, xp.ones((1, 1, *windows.image), dtype=like.dtype), windows).sum(axis=1)


def avg_pool_forward(
    xp: ModuleType, x: Array, windows: Windows, used: Any, count_include_pad: bool
) -> Array:
    """The mean of all the cells, made up for those that do not count."""
    mean = average(xp, im2col(xp, x[used], windows), (1,))[:, 0]
    return mean * (math.prod(windows.kernel) / divisors(xp, x, windows, count_include_pad))


def avg_pool_backward(
    xp: ModuleType, x: Array, dy: Array, windows: Windows, used: Any, count_include_pad: bool
) -> Array:
    """Every cell of a window gets the same share."""
    share = dy / divisors(xp, dy, windows, count_include_pad)
    dcells = xp.broadcast_to(share[:, None], (len(dy), math.prod(windows.kernel), *dy.shape[1:]))
    dx = xp.zeros(x.shape, dtype=dy.dtype)
    dx[used] = col2im(xp, dcells, windows)
    return dx


def global_avg_pool_forward(xp: ModuleType, x: Array) -> Array:
    return average(xp, x, (2, 3))


def global_avg_pool_backward(xp: ModuleType, x: Array, dy: Array) -> Array:
    return xp.broadcast_to(dy / math.prod(x.shape[2:]), x.shape)
