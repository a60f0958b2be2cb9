"""Pooling on whole arrays: one strided slice for each kernel cell covers all windows at once."""

import math
from dataclasses import replace
from types import ModuleType

from refimpl.core import Array

from ..reductions import average
from ..windows import Windows


def pixel_numbers(xp: ModuleType, windows: Windows) -> Array:
    """A canvas that holds row · width + column for each pixel, and -1 for padding."""
    numbers = xp.arange(math.prod(windows.image), dtype="int64").reshape(windows.image)
    return windows.pad(xp, numbers, -1)


def max_pool_forward(xp: ModuleType, x: Array, windows: Windows) -> tuple[Array, Array]:
    canvas = windows.pad(xp, x, -math.inf)
    numbers, taps = pixel_numbers(xp, windows), windows.taps()
    y = canvas[taps[0]]
    for tap in taps[1:]:
        y = xp.maximum(y, canvas[tap])
    max_index = xp.full(y.shape, -1, dtype="int64")
    for tap in reversed(taps):  # the first winner is written last
        wins = ((canvas[tap] == y) | xp.isnan(canvas[tap])) & (numbers[tap] >= 0)
        max_index = xp.where(wins, numbers[tap], max_index)
    return y, max_index


def max_pool_backward(
    xp: ModuleType, x: Array, y: Array, max_index: Array, dy: Array, windows: Windows, ties: str
) -> Array:
    numbers, taps = pixel_numbers(xp, windows), windows.taps()
    wins = [max_index == numbers[tap] for tap in taps]
    if ties != "first":
        canvas = windows.pad(xp, x, math.nan)  # NaN ties with nothing
        wins = [won | (canvas[tap] == y) for won, tap in zip(wins, taps, strict=True)]
    if ties == "split":
        dy = dy / xp.stack(wins).sum(axis=0, dtype=dy.dtype)
    dcanvas = windows.canvas(xp, dy)
    for won, tap in zip(wins, taps, strict=True):
        dcanvas[tap] += xp.where(won, dy, 0)
    return windows.crop(xp, dcanvas)


def divisors(xp: ModuleType, like: Array, windows: Windows, count_include_pad: bool) -> Array:
    """What each window divides by: the sum, over that window, of ones in the cells that count."""
    if count_include_pad:  # treat the padding as part of the image
        rows, columns = (n + 2 * p for n, p in zip(windows.image, windows.padding, strict=True))
        windows = replace(windows, image=(rows, columns), padding=(0, 0))
    ones = windows.pad(xp, xp.ones(windows.image, dtype=like.dtype))
    return sum(ones[tap] for tap in windows.taps())


def avg_pool_forward(xp: ModuleType, x: Array, windows: Windows, count_include_pad: bool) -> Array:
    canvas, count = windows.pad(xp, x), divisors(xp, x, windows, count_include_pad)
    return sum(canvas[tap] / count for tap in windows.taps())


def avg_pool_backward(
    xp: ModuleType, dy: Array, windows: Windows, count_include_pad: bool
) -> Array:
    share = dy / divisors(xp, dy, windows, count_include_pad)
    dcanvas = windows.canvas(xp, dy)
    for tap in windows.taps():
        dcanvas[tap] += share
    return windows.crop(xp, dcanvas)


def global_avg_pool_forward(xp: ModuleType, x: Array) -> Array:
    return average(xp, x, (2, 3))


def global_avg_pool_backward(xp: ModuleType, x: Array, dy: Array) -> Array:
    return xp.broadcast_to(dy / math.prod(x.shape[2:]), x.shape)
