"""Pooling on whole arrays. `used` is the part of x from `start` on, where the windows lie."""

import math
from dataclasses import replace
from functools import reduce
from operator import add
from types import ModuleType
from typing import Any

from refimpl.core import Array

from ..reductions import average
from ..windows import Windows, pad, slices, taps


def pixel_numbers(xp: ModuleType, x: Array, windows: Windows, used: Any) -> Array:
    """A padded image that holds row · width + column for each pixel, and -1 for padding."""
    numbers = xp.arange(math.prod(x.shape[2:]), dtype="int64").reshape(1, 1, *x.shape[2:])
    return pad(xp, numbers[used], windows, fill=-1)


def max_pool_forward(xp: ModuleType, x: Array, windows: Windows, used: Any) -> tuple[Array, Array]:
    padded = pad(xp, x[used], windows, fill=-math.inf)
    y = reduce(xp.maximum, (padded[tap] for tap in taps(windows)))
    # Of several winners, the first has the most pixels left to go. Padding gets none.
    numbers, pixels = pixel_numbers(xp, x, windows, used), math.prod(x.shape[2:])
    to_go, most = xp.where(numbers < 0, 0, pixels - numbers), 0
    for tap in taps(windows):
        wins = (padded[tap] == y) | xp.isnan(padded[tap])
        most = xp.maximum(most, wins * to_go[tap])
    return y, xp.where(most > 0, pixels - most, -1)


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
    padded = pad(xp, x[used], windows, fill=math.nan)  # NaN ties with nothing
    numbers, dpadded = pixel_numbers(xp, x, windows, used), xp.zeros_like(padded)
    wins = [(padded[tap] == y) | (numbers[tap] == max_index) for tap in taps(windows)]
    share = dy / xp.stack(wins).sum(axis=0, dtype=dy.dtype) if ties == "split" else dy
    for won, tap in zip(wins, taps(windows), strict=True):
        dpadded[tap] += xp.where(won, share, 0)
    dx[used] = dpadded[windows.inside]
    return dx


def window_sums(padded: Array, windows: Windows) -> Array:
    """Adding down and then across takes k + k slices, where cell by cell would take k · k."""
    strips = reduce(add, (padded[:, :, down] for down in slices(windows, 0)))
    return reduce(add, (strips[:, :, :, across] for across in slices(windows, 1)))


def divisors(xp: ModuleType, like: Array, windows: Windows, count_include_pad: bool) -> Array:
    """What each window divides by: the sum, over that window, of ones in the cells that count."""
    if count_include_pad:  # treat the padding as part of the image
        image = tuple(n + 2 * p for n, p in zip(windows.image, windows.padding, strict=True))
        windows = replace(windows, image=image, padding=(0, 0))
    return window_sums(pad(xp, xp.ones((1, 1, *windows.image), like.dtype), windows), windows)


def avg_pool_forward(
    xp: ModuleType, x: Array, windows: Windows, used: Any, count_include_pad: bool
) -> Array:
    padded, count = pad(xp, x[used], windows), divisors(xp, x, windows, count_include_pad)
    y = window_sums(padded, windows) / count
    # The sum may overflow where the mean does not.
    return y if xp.isfinite(y).all() else sum(padded[tap] / count for tap in taps(windows))


def avg_pool_backward(
    xp: ModuleType, x: Array, dy: Array, windows: Windows, used: Any, count_include_pad: bool
) -> Array:
    """Every cell of a window gets the same share: back across, and then back down."""
    share = dy / divisors(xp, dy, windows, count_include_pad)
    dstrips = xp.zeros((*dy.shape[:3], windows.padded[1]), dtype=dy.dtype)
    for across in slices(windows, 1):
        dstrips[:, :, :, across] += share
    dpadded = xp.zeros((*dy.shape[:2], *windows.padded), dtype=dy.dtype)
    for down in slices(windows, 0):
        dpadded[:, :, down] += dstrips
    dx = xp.zeros(x.shape, dtype=dy.dtype)
    dx[used] = dpadded[windows.inside]
    return dx


def global_avg_pool_forward(xp: ModuleType, x: Array) -> Array:
    return average(xp, x, (2, 3))


def global_avg_pool_backward(xp: ModuleType, x: Array, dy: Array) -> Array:
    return xp.broadcast_to(dy / math.prod(x.shape[2:]), x.shape)
