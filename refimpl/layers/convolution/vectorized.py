"""Convolution as a matrix product: lay each window out as a column, then multiply.

A transposed convolution needs no new code. Its forward is convolution's backward, and its
backward is convolution's forward.
"""

import math
from types import ModuleType

from refimpl.core import Array, Gradients

from ..reductions import total
from ..windows import Windows


def im2col(xp: ModuleType, image: Array, windows: Windows, groups: int) -> Array:
    """One column for each window: (samples, groups, a group's channels · kernel cells, windows)."""
    samples, channels = image.shape[:2]
    canvas = windows.pad(xp, image)
    cells = xp.stack([canvas[tap] for tap in windows.taps()], axis=2)
    return cells.reshape(
        samples, groups, channels // groups * cells.shape[2], math.prod(windows.count)
    )


def col2im(xp: ModuleType, columns: Array, windows: Windows) -> Array:
    """The backward pass of im2col: put every column back, adding where windows overlap."""
    samples, groups, height, _ = columns.shape
    taps = windows.taps()
    cells = columns.reshape(samples, groups * height // len(taps), len(taps), *windows.count)
    canvas = windows.canvas(xp, cells[:, :, 0])
    for t, tap in enumerate(taps):
        canvas[tap] += cells[:, :, t]
    return windows.crop(xp, canvas)


def as_matrices(weight: Array, groups: int) -> Array:
    """One row for each filter: (groups, a group's filters, its channels · kernel cells)."""
    return weight.reshape(groups, len(weight) // groups, math.prod(weight.shape[1:]))


def as_rows(maps: Array, groups: int) -> Array:
    """One row for each feature map: (samples, groups, a group's filters, windows)."""
    samples, filters, rows, columns = maps.shape
    return maps.reshape(samples, groups, filters // groups, rows * columns)


def gather(columns: Array, weight: Array, windows: Windows, groups: int) -> Array:
    """From the windows of an image to feature maps."""
    product = as_matrices(weight, groups) @ columns
    return product.reshape(len(columns), len(weight), *windows.count)


def scatter(xp: ModuleType, maps: Array, weight: Array, windows: Windows, groups: int) -> Array:
    """From feature maps back to an image."""
    columns = as_matrices(weight, groups).swapaxes(1, 2) @ as_rows(maps, groups)
    return col2im(xp, columns, windows)


def correlate(columns: Array, maps: Array, weight: Array, groups: int) -> Array:
    """The gradient of the weight that links these windows to these maps."""
    return (as_rows(maps, groups) @ columns.swapaxes(2, 3)).sum(axis=0).reshape(weight.shape)


def conv_forward(
    xp: ModuleType, x: Array, weight: Array, bias: Array | None, windows: Windows, groups: int
) -> Array:
    y = gather(im2col(xp, x, windows, groups), weight, windows, groups)
    return y if bias is None else y + bias[:, None, None]


def conv_backward(
    xp: ModuleType, x: Array, weight: Array, dy: Array,
    need_dx: bool, need_dweight: bool, need_dbias: bool, windows: Windows, groups: int,
) -> Gradients:  # fmt: skip
    dx = dweight = dbias = None
    if need_dx:
        dx = scatter(xp, dy, weight, windows, groups)
    if need_dweight:
        dweight = correlate(im2col(xp, x, windows, groups), dy, weight, groups)
    if need_dbias:
        dbias = total(dy, (0, 2, 3))
    return dx, dweight, dbias


def conv_transpose_forward(
    xp: ModuleType, x: Array, weight: Array, bias: Array | None, windows: Windows, groups: int
) -> Array:
    y = scatter(xp, x, weight, windows, groups)
    if bias is None:
        return y
    return y + (bias[:, None, None] if bias.ndim == 1 else bias)


def conv_transpose_backward(
    xp: ModuleType, x: Array, weight: Array, bias: Array | None, dy: Array,
    need_dx: bool, need_dweight: bool, need_dbias: bool, windows: Windows, groups: int,
) -> Gradients:  # fmt: skip
    dx = dweight = dbias = None
    columns = im2col(xp, dy, windows, groups) if need_dx or need_dweight else None
    if need_dx:
        dx = gather(columns, weight, windows, groups)
    if need_dweight:
        dweight = correlate(columns, x, weight, groups)
    if need_dbias and bias is not None:
        dbias = total(dy, (0, 2, 3) if bias.ndim == 1 else 0)
    return dx, dweight, dbias
