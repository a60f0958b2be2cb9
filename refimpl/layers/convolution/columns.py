"""im2col and col2im: from images to a matrix with one column for each window, and back.

The kernel slides across first, and down after that. With the samples side by side, going down
moves long runs of memory, or none at all.
"""

import math
from types import ModuleType

import numpy as np

from refimpl.core import Array

from ..windows import Windows


def side_by_side(images: Array) -> Array:
    """From (samples, channels, rows, columns) to (channels, rows, samples, columns)."""
    return images.transpose(1, 2, 0, 3)


def one_by_one(images: Array) -> Array:
    """The way back from `side_by_side`."""
    return images.transpose(2, 0, 1, 3)


def im2col(xp: ModuleType, image: Array, windows: Windows, groups: int, slabs: int) -> Array:
    """(slabs, groups, a group's channels · a slab's kernel cells, windows).

    There is one slab for the whole kernel, or else one for each of its rows. Those are only
    views: each begins one row of the image below the last.
    """
    strips = slide_across(xp, image, windows)
    channels, _, _, samples, columns = strips.shape
    rows, height = windows.count[0], channels // groups * math.prod(windows.kernel) // slabs
    shape = slabs, groups, height, rows * samples * columns
    if slabs > 1:
        _, line, row, _, cell = strips.strides
        steps = windows.dilation[0] * row, height * line, line, cell
        return np.ndarray(shape, strips.dtype, buffer=strips, strides=steps)
    if windows.kernel[0] == 1:
        return strips[:, :, windows.slices(0)[0]].reshape(shape)
    cells = xp.empty((channels, *windows.kernel, rows, samples, columns), dtype=image.dtype)
    for u, down in enumerate(windows.slices(0)):
        cells[:, u] = strips[:, :, down]
    return cells.reshape(shape)


def col2im(xp: ModuleType, cells: Array, windows: Windows) -> Array:
    """The backward pass of im2col: put every cell back, adding where windows overlap.

    `cells` is (channels, kernel rows, kernel columns, rows, samples, columns).
    """
    channels, _, kernel_columns, _, samples, columns = cells.shape
    shape = channels, kernel_columns, windows.size[0], samples, columns
    strips = xp.zeros(shape, dtype=cells.dtype)
    windows.put_back(strips.swapaxes(2, 4), cells.swapaxes(3, 5).swapaxes(0, 1), axis=0)
    return slide_back(xp, strips, windows)


def slide_across(xp: ModuleType, image: Array, windows: Windows) -> Array:
    """What each kernel column meets: (channels, kernel columns, rows, samples, columns)."""
    samples, channels = image.shape[:2]
    shape = channels, windows.kernel[1], windows.size[0], samples, windows.count[1]
    strips = xp.empty(shape, dtype=image.dtype)
    if not keeps_width(windows):
        canvas = side_by_side(windows.pad(xp, image))
        for v, across in enumerate(windows.slices(1)):
            strips[:, v] = canvas[..., across]
        return strips
    middle, (top, bottom) = windows.kernel[1] // 2, image_rows(windows)
    strips[:, middle, :top] = strips[:, middle, bottom:] = 0
    strips[:, middle, top:bottom] = side_by_side(image)
    lines = strips.reshape(*shape[:2], math.prod(shape[2:]))
    for v, in_strip, in_middle, padding in shifts(windows):
        lines[:, v, in_strip] = lines[:, middle, in_middle]
        strips[:, v, ..., padding] = 0
    return strips


def slide_back(xp: ModuleType, strips: Array, windows: Windows) -> Array:
    """The backward pass of `slide_across`. It uses up `strips`."""
    channels, kernel_columns, height, samples, columns = strips.shape
    if not keeps_width(windows):
        canvas = xp.zeros((channels, height, samples, windows.size[1]), dtype=strips.dtype)
        windows.put_back(canvas, strips.swapaxes(0, 1), axis=1)
        return windows.crop(xp, one_by_one(canvas))
    middle, (top, bottom) = kernel_columns // 2, image_rows(windows)
    lines = strips.reshape(channels, kernel_columns, height * samples * columns)
    image = lines[:, middle].copy()
    for v, in_strip, in_middle, padding in shifts(windows):
        strips[:, v, ..., padding] = 0
        image[:, in_middle] += lines[:, v, in_strip]
    return one_by_one(image.reshape(channels, height, samples, columns)[:, top:bottom])


def keeps_width(windows: Windows) -> bool:
    """Then each strip is the image shifted sideways, which can be done to all rows in one run."""
    reach = windows.kernel[1] // 2 * windows.dilation[1]
    centred = windows.kernel[1] % 2 == windows.stride[1] == 1 and windows.padding[1] == reach
    return centred and windows.count[1] == windows.image[1] > reach


def shifts(windows: Windows) -> list[tuple[int, slice, slice, slice]]:
    """For each kernel column but the middle: its number, the run in its strip that equals a run in
    the middle one's, and its columns of padding, where that run wraps round to another row."""
    found = []
    for v in range(windows.kernel[1]):
        shift = v * windows.dilation[1] - windows.padding[1]
        if shift > 0:
            found.append((v, slice(None, -shift), slice(shift, None), slice(-shift, None)))
        if shift < 0:
            found.append((v, slice(-shift, None), slice(None, shift), slice(None, -shift)))
    return found


def image_rows(windows: Windows) -> tuple[int, int]:
    return windows.padding[0], windows.padding[0] + windows.image[0]
