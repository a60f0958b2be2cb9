"""Convolution as a matrix product: lay each window out as a column, then multiply.

A transposed convolution needs no new code. Its forward is convolution's backward, and its
backward is convolution's forward.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

from refimpl.core import Array, Gradients, chunks

from ..reductions import total
from ..windows import Windows


def im2col(xp: ModuleType, image: Array, windows: Windows, groups: int) -> Array:
    """One column for each window: (groups, a group's channels · kernel cells, windows).

    The kernel slides across first, and down after that. The second step copies most of the
    numbers, and with the samples side by side it copies them in long runs.
    """
    canvas = side_by_side(windows.pad(xp, image))
    channels, height, samples, _ = canvas.shape
    (rows, columns), kernel = windows.count, windows.kernel
    strips = xp.empty((channels, kernel[1], height, samples, columns), dtype=image.dtype)
    for v, across in enumerate(windows.slices(1)):
        strips[:, v] = canvas[..., across]
    cells = xp.empty((channels, *kernel, rows, samples, columns), dtype=image.dtype)
    for u, down in enumerate(windows.slices(0)):
        cells[:, u] = strips[:, :, down]
    return cells.reshape(groups, channels // groups * math.prod(kernel), rows * samples * columns)


def col2im(xp: ModuleType, cells: Array, windows: Windows) -> Array:
    """The backward pass of im2col: put every cell back, adding where windows overlap."""
    channels, _, kernel_columns, _, samples, columns = cells.shape
    height, width = windows.size
    strips = xp.zeros((channels, kernel_columns, height, samples, columns), dtype=cells.dtype)
    for u, down in enumerate(windows.slices(0)):
        strips[:, :, down] += cells[:, u]
    canvas = xp.zeros((channels, height, samples, width), dtype=cells.dtype)
    for v, across in enumerate(windows.slices(1)):
        canvas[..., across] += strips[:, v]
    return windows.crop(xp, one_by_one(canvas))


def side_by_side(images: Array) -> Array:
    """From (samples, channels, rows, columns) to (channels, rows, samples, columns)."""
    return images.transpose(1, 2, 0, 3)


def one_by_one(images: Array) -> Array:
    """The way back from `side_by_side`."""
    return images.transpose(2, 0, 1, 3)


def as_matrices(a: Array, groups: int) -> Array:
    """One row for each filter or feature map: (groups, a group's filters, all the rest)."""
    return a.reshape(groups, len(a) // groups, math.prod(a.shape[1:]))


def add_bands(
    result: Array, step: Callable[[Any, Any, Windows], tuple[Any, Array]],
    maps: Array, weight: Array, windows: Windows, groups: int,
) -> Array:  # fmt: skip
    """The columns of a whole batch would be huge. So take some samples, or a band of one.

    `step` gets that part's index in the image and in the maps, and its windows. It says where to
    add what to `result`.
    """

    def locate(tile: chunks.Tile) -> tuple[Any, Array]:
        samples, channels, rows, _ = tile
        strip, band = windows.band(rows)
        return step((samples, channels, strip), tile, band)

    # Each window has a value in every map, and a column. BLAS is slow on only a few columns.
    filters, column = len(weight), groups * math.prod(weight.shape[1:])
    cost, least = (filters + column) / max(filters, 1) / 2, filters * 2 * chunks.NARROWEST_MATRIX
    return chunks.accumulate(result, locate, maps, whole=(1, 3), cost=cost, least=least)


def gather(
    xp: ModuleType, image: Array, weight: Array, windows: Windows, groups: int,
    bias: Array | None = None,
) -> Array:  # fmt: skip
    """From the windows of an image to feature maps."""
    filters = as_matrices(weight, groups)

    def step(in_image: Any, in_maps: Any, band: Windows) -> tuple[Any, Array]:
        product = chunks.matmul(filters, im2col(xp, image[in_image], band, groups))
        return in_maps, one_by_one(product.reshape(side_by_side(maps[in_maps]).shape))

    maps = starting_from(xp, bias, (len(image), len(weight), *windows.count), image)
    return add_bands(maps, step, maps, weight, windows, groups)


def scatter(
    xp: ModuleType, maps: Array, weight: Array, windows: Windows, groups: int,
    bias: Array | None = None,
) -> Array:  # fmt: skip
    """From feature maps back to an image."""
    stamps, channels = as_matrices(weight, groups).swapaxes(1, 2), groups * weight.shape[1]

    def step(in_image: Any, in_maps: Any, band: Windows) -> tuple[Any, Array]:
        part = side_by_side(maps[in_maps])
        cells = chunks.matmul(stamps, as_matrices(part, groups))
        return in_image, col2im(xp, cells.reshape(channels, *band.kernel, *part.shape[1:]), band)

    image = starting_from(xp, bias, (len(maps), channels, *windows.image), maps)
    return add_bands(image, step, maps, weight, windows, groups)


def correlate(
    xp: ModuleType, image: Array, maps: Array, weight: Array, windows: Windows, groups: int
) -> Array:
    """The gradient of the weight that links the windows of this image to these maps."""

    def step(in_image: Any, in_maps: Any, band: Windows) -> tuple[Any, Array]:
        rows = as_matrices(side_by_side(maps[in_maps]), groups)
        columns = im2col(xp, image[in_image], band, groups)
        return ..., chunks.matmul(rows, columns.swapaxes(1, 2)).reshape(weight.shape)

    return add_bands(xp.zeros(weight.shape, dtype=maps.dtype), step, maps, weight, windows, groups)


def starting_from(xp: ModuleType, bias: Array | None, shape: tuple[int, ...], like: Array) -> Array:
    """Images that hold only the bias, which has a value for each channel or for each pixel."""
    images = xp.empty(shape, dtype=like.dtype)
    images[...] = 0 if bias is None else bias[:, None, None] if bias.ndim == 1 else bias
    return images


def conv_forward(
    xp: ModuleType, x: Array, weight: Array, bias: Array | None, windows: Windows, groups: int
) -> Array:
    return gather(xp, x, weight, windows, groups, bias)


def conv_backward(
    xp: ModuleType, x: Array, weight: Array, dy: Array,
    need_dx: bool, need_dweight: bool, need_dbias: bool, windows: Windows, groups: int,
) -> Gradients:  # fmt: skip
    dx = scatter(xp, dy, weight, windows, groups) if need_dx else None
    dweight = correlate(xp, x, dy, weight, windows, groups) if need_dweight else None
    dbias = total(dy, (0, 2, 3)) if need_dbias else None
    return dx, dweight, dbias


def conv_transpose_forward(
    xp: ModuleType, x: Array, weight: Array, bias: Array | None, windows: Windows, groups: int
) -> Array:
    return scatter(xp, x, weight, windows, groups, bias)


def conv_transpose_backward(
    xp: ModuleType, x: Array, weight: Array, bias: Array | None, dy: Array,
    need_dx: bool, need_dweight: bool, need_dbias: bool, windows: Windows, groups: int,
) -> Gradients:  # fmt: skip
    dx = gather(xp, dy, weight, windows, groups) if need_dx else None
    dweight = correlate(xp, dy, x, weight, windows, groups) if need_dweight else None
    dbias = None
    if need_dbias and bias is not None:
        dbias = total(dy, (0, 2, 3) if bias.ndim == 1 else 0)
    return dx, dweight, dbias
