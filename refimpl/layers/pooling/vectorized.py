"""Pooling on whole arrays: one strided slice for each kernel cell covers all windows at once."""

import math
from dataclasses import replace
from functools import reduce
from operator import add
from types import ModuleType

import numpy as np

from refimpl.core import Array
from refimpl.core.running import chunks

from ..masks import only_where
from ..reductions import average
from ..windows import Windows

PLANE = (2, 3)


def pixel_numbers(xp: ModuleType, windows: Windows) -> Array:
    """A canvas that holds row · width + column for each pixel, and -1 for padding."""
    numbers = xp.arange(math.prod(windows.image), dtype="int64").reshape(windows.image)
    return windows.pad(xp, numbers, -1)


def scratch_for_each_pixel(windows: Windows) -> float:
    """Few, large windows need little, and so get more planes in a chunk."""
    return max(2 * math.prod(windows.count) / math.prod(windows.image), 1 / 16)


def max_pool_forward(xp: ModuleType, x: Array, windows: Windows) -> tuple[Array, Array]:
    taps, width = windows.taps(), windows.image[1]
    # A winner's number is that of its window's corner, plus its own distance from there.
    rows, columns = (
        xp.arange(windows.count[a]) * windows.stride[a] + (windows.start[a] - windows.padding[a])
        for a in (0, 1)
    )
    corners = rows[:, None] * width + columns
    distances = [row.start * width + column.start for _, row, column in taps]
    small = np.min_scalar_type(max(distances)).type
    # Later cells lie further on, unless the kernel is wider than the image. So the last cell that
    # beats all before it is the one with the greatest distance.
    rising = distances == sorted(distances)

    def pool(x: Array) -> tuple[Array, Array]:
        canvas = windows.pad(xp, x, -math.inf)
        y = canvas[taps[0]].copy()
        winner = xp.zeros(y.shape, dtype=small)
        for tap, distance in zip(taps[1:], distances[1:], strict=True):
            cell = canvas[tap].copy()  # it is read twice, and a slice is slow to read
            beats = (cell > y).view("uint8")  # a tie leaves the earlier winner
            xp.maximum(winner, beats * small(distance), out=winner)
            xp.maximum(y, cell, out=y)
        if rising and (y > -math.inf).all():
            return y, corners + winner
        return y, first_winners(xp, canvas, y, windows)

    return chunks.apply(pool, x, whole=PLANE, cost=scratch_for_each_pixel(windows))


def first_winners(xp: ModuleType, canvas: Array, y: Array, windows: Windows) -> Array:
    """The slow, sure way to max_index, in which NaN wins, and -inf beats padding."""
    numbers = pixel_numbers(xp, windows)
    max_index = xp.full(y.shape, -1, dtype="int64")
    for tap in reversed(windows.taps()):  # the first winner is written last
        wins = ((canvas[tap] == y) | xp.isnan(canvas[tap])) & (numbers[tap] >= 0)
        max_index = xp.where(wins, numbers[tap], max_index)
    return max_index


@chunks.split("x", "y", "max_index", "dy", whole=PLANE, into=["dx"])
def max_pool_backward(
    xp: ModuleType, x: Array, y: Array, max_index: Array, dy: Array, windows: Windows, ties: str,
    dx: Array = None,
) -> Array:  # fmt: skip
    if ties != "first":
        return pay_ties(xp, x, y, max_index, dy, windows, share=ties == "split")
    if (max_index < 0).any():  # a window that misses the image pays nobody
        dy, max_index = xp.where(max_index < 0, 0, dy), xp.maximum(max_index, 0)
    dx = xp.empty(x.shape, dtype=dy.dtype) if dx is None else dx
    dx[...] = 0
    planes = xp.arange(0, x.size, math.prod(windows.image)).reshape(*x.shape[:2], 1, 1)
    xp.add.at(dx.reshape(-1), (planes + max_index).ravel(), dy.ravel())  # overlapping windows add
    return dx


def pay_ties(
    xp: ModuleType, x: Array, y: Array, max_index: Array, dy: Array, windows: Windows, share: bool
) -> Array:
    """dx, when every pixel that equals the maximum gets the gradient, or a share of it."""
    numbers, taps = pixel_numbers(xp, windows), windows.taps()
    canvas = windows.pad(xp, x, math.nan)  # NaN ties with nothing
    wins = [(max_index == numbers[tap]) | (canvas[tap] == y) for tap in taps]
    if share:
        dy = dy / xp.stack(wins).sum(axis=0, dtype=dy.dtype)
    dcanvas = windows.canvas(xp, dy)
    for won, tap in zip(wins, taps, strict=True):
        dcanvas[tap] += only_where(xp, won, dy)
    return windows.crop(xp, dcanvas)


def window_sums(canvas: Array, windows: Windows) -> Array:
    """Adding down and then across takes k + k slices, where cell by cell would take k · k."""
    strips = reduce(add, (canvas[..., down, :] for down in windows.slices(0)))
    return reduce(add, (strips[..., across] for across in windows.slices(1)))


def divisors(xp: ModuleType, like: Array, windows: Windows, count_include_pad: bool) -> Array:
    """What each window divides by: the sum, over that window, of ones in the cells that count."""
    if count_include_pad:  # treat the padding as part of the image
        rows, columns = (n + 2 * p for n, p in zip(windows.image, windows.padding, strict=True))
        windows = replace(windows, image=(rows, columns), padding=(0, 0))
    return window_sums(windows.pad(xp, xp.ones(windows.image, dtype=like.dtype)), windows)


def avg_pool_forward(xp: ModuleType, x: Array, windows: Windows, count_include_pad: bool) -> Array:
    count = divisors(xp, x, windows, count_include_pad)

    def pool(x: Array) -> Array:
        canvas = windows.pad(xp, x)
        y = window_sums(canvas, windows) / count
        if xp.isfinite(y).all():
            return y
        return sum(canvas[tap] / count for tap in windows.taps())  # the sum alone may overflow

    return chunks.apply(pool, x, whole=PLANE, cost=scratch_for_each_pixel(windows))


def avg_pool_backward(
    xp: ModuleType, dy: Array, windows: Windows, count_include_pad: bool
) -> Array:
    count = divisors(xp, dy, windows, count_include_pad)

    def spread(dx: Array, dy: Array) -> None:
        share = dy / count
        dstrips = xp.zeros((*dy.shape[:3], windows.size[1]), dtype=dy.dtype)
        windows.put_back(dstrips, [share] * windows.kernel[1], axis=1)
        dx[...] = 0
        dcanvas = windows.pad(xp, dx)
        columns = dstrips.swapaxes(2, 3)
        windows.put_back(dcanvas.swapaxes(2, 3), [columns] * windows.kernel[0], axis=0)
        dx[...] = windows.crop(xp, dcanvas)

    dx = xp.empty((*dy.shape[:2], *windows.image), dtype=dy.dtype)
    chunks.apply(spread, dx, dy, whole=PLANE)
    return dx


def global_avg_pool_forward(xp: ModuleType, x: Array) -> Array:
    return average(xp, x, (2, 3))


def global_avg_pool_backward(xp: ModuleType, x: Array, dy: Array) -> Array:
    return xp.broadcast_to(dy / math.prod(x.shape[2:]), x.shape)
