"""Convolution on the GPU: kernels.cu lays the windows out as columns, and cuBLAS multiplies.

`image` is the side that the windows lie on, and `maps` has a cell for each window. In a
transposed convolution x is the maps, and y is the image.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from refimpl.core import Array, Gradients
from refimpl.core.running.cuda import Kernels

from ..axes import around
from ..launching import axes, channel_total, like
from ..windows import Windows

launch = Kernels(Path(__file__).with_name("kernels.cu")).launch

MOST_CELLS = 2**28  # in the columns at one time: 1 GB of float32


def batches(image: Array, windows: Windows) -> Iterator[slice]:
    """As many samples at a time as their columns have room for."""
    cells = image.shape[1] * math.prod(windows.kernel) * math.prod(windows.count)
    step = max(MOST_CELLS // max(cells, 1), 1)
    return (slice(first, first + step) for first in range(0, len(image), step))


def im2col(xp: ModuleType, image: Array, windows: Windows) -> Array:
    """(channels · kernel cells, samples · windows)."""
    samples, channels = image.shape[:2]
    width = samples * math.prod(windows.count)
    columns = like(xp, image, (channels * math.prod(windows.kernel), width))
    launch(
        "im2col",
        channels * width,
        image=image,
        columns=columns,
        samples=samples,
        channels=channels,
        **axes(windows),
    )
    return columns


def swap_axes(source: Array, target: Array, bias: Array | None = None) -> None:
    first, second, positions = around(target.shape, 1)
    launch(
        "swap_axes",
        target.size,
        source=source,
        bias=bias,
        target=target,
        first=first,
        second=second,
        positions=positions,
    )


def as_rows(xp: ModuleType, maps: Array) -> Array:
    """(filters, samples · windows)."""
    samples, filters, positions = around(maps.shape, 1)
    swap_axes(maps, rows := like(xp, maps, (filters, samples, positions)))
    return rows.reshape(filters, samples * positions)


def grouped(array: Array, groups: int) -> Array:
    """A matrix for each group. A lone one stays 2-D, which CuPy transposes without a copy."""
    matrix = len(array) // groups, math.prod(array.shape[1:])
    return array.reshape(matrix if groups == 1 else (groups, *matrix))


def gather(columns: Array, weight: Array, bias: Array | None, maps: Array, groups: int) -> None:
    """From the windows of an image to feature maps."""
    swap_axes(grouped(weight, groups) @ grouped(columns, groups), maps, bias)


def scatter(
    rows: Array, weight: Array, bias: Array | None, image: Array, windows: Windows, groups: int
) -> None:
    """From feature maps back to an image."""
    columns = grouped(weight, groups).swapaxes(-1, -2) @ grouped(rows, groups)
    shared_by = math.prod(windows.image) if bias is not None and bias.ndim == 1 else 1
    launch(
        "col2im",
        image.size,
        columns=columns,
        bias=bias,
        image=image,
        samples=len(image),
        channels=image.shape[1],
        shared_by=shared_by,
        **axes(windows),
    )


def correlate(columns: Array, rows: Array, dweight: Array, groups: int) -> None:
    """Add to the gradient of the weight that links these windows to these maps."""
    product = grouped(columns, groups) @ grouped(rows, groups).swapaxes(-1, -2)
    dweight += product.swapaxes(-1, -2).reshape(dweight.shape)


def conv_forward(
    xp: ModuleType, x: Array, weight: Array, bias: Array | None, windows: Windows, groups: int
) -> Array:
    y = like(xp, x, (len(x), len(weight), *windows.count))
    for batch in batches(x, windows):
        gather(im2col(xp, x[batch], windows), weight, bias, y[batch], groups)
    return y


def conv_backward(
    xp: ModuleType,
    x: Array,
    weight: Array,
    dy: Array,
    need_dx: bool,
    need_dweight: bool,
    need_dbias: bool,
    windows: Windows,
    groups: int,
) -> Gradients:
    dx = like(xp, x) if need_dx else None
    dweight = xp.zeros(weight.shape, weight.dtype) if need_dweight else None
    for batch in batches(x, windows) if need_dx or need_dweight else ():
        rows = as_rows(xp, dy[batch])
        if dx is not None:
            scatter(rows, weight, None, dx[batch], windows, groups)
        if dweight is not None:
            correlate(im2col(xp, x[batch], windows), rows, dweight, groups)
    return dx, dweight, channel_total(xp, around(dy.shape, 1), dy) if need_dbias else None


def conv_transpose_forward(
    xp: ModuleType, x: Array, weight: Array, bias: Array | None, windows: Windows, groups: int
) -> Array:
    y = like(xp, x, (len(x), weight.shape[1] * groups, *windows.image))
    for batch in batches(y, windows):
        scatter(as_rows(xp, x[batch]), weight, bias, y[batch], windows, groups)
    return y


def conv_transpose_backward(
    xp: ModuleType,
    x: Array,
    weight: Array,
    bias: Array | None,
    dy: Array,
    need_dx: bool,
    need_dweight: bool,
    need_dbias: bool,
    windows: Windows,
    groups: int,
) -> Gradients:
    dx = like(xp, x) if need_dx else None
    dweight = xp.zeros(weight.shape, weight.dtype) if need_dweight else None
    for batch in batches(dy, windows) if need_dx or need_dweight else ():
        columns = im2col(xp, dy[batch], windows)
        if dx is not None:
            gather(columns, weight, None, dx[batch], groups)
        if dweight is not None:
            correlate(columns, as_rows(xp, x[batch]), dweight, groups)
    if bias is None or not need_dbias:
        return dx, dweight, None
    view = around(dy.shape, 1) if bias.ndim == 1 else (len(dy), bias.size, 1)
    return dx, dweight, channel_total(xp, view, dy).reshape(bias.shape)
