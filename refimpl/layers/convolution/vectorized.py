"""Convolution as a matrix product: lay each window out as a column, then multiply.

A transposed convolution needs no new code. Its forward is convolution's backward, and its
backward is convolution's forward. So `image` is whichever side the windows lie on, and `maps` has
a cell for each window.

The sum over the kernel may be cut into slabs, one for each kernel row. On a first reading, take
`slabs` and `groups` to be 1, and a band to be the whole batch.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

from refimpl.core import Array, Gradients
from refimpl.core.running import chunks

from ..reductions import is_large, total
from ..windows import Windows
from .columns import col2im, im2col, one_by_one, side_by_side

Term = tuple[Any, Array]  # an index, and what to add there


def gather(
    xp: ModuleType, image: Array, weight: Array, windows: Windows, groups: int,
    bias: Array | None = None, need_maps: bool = True, dmaps: Array | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """The two products of an image's columns, each only if it is wanted.

    maps = weight @ columns + bias, and dweight = dmaps @ columnsᵀ.
    """
    maps: Array = dmaps
    if need_maps:
        maps = xp.empty((len(image), len(weight), *windows.count), dtype=image.dtype)
    slabs = count_slabs(maps, weight, windows, groups)
    cut = by_slab(weight, groups, slabs)
    filters = cut.reshape(*cut.shape[:3], math.prod(cut.shape[3:])) if need_maps else None
    dcut = None if dmaps is None else xp.zeros(cut.shape, dtype=image.dtype)

    def step(in_image: Any, in_maps: Any, band: Windows) -> Term | None:
        columns = im2col(xp, image[in_image], band, groups, slabs)
        if need_maps:
            product, *others = chunks.matmul(filters, columns)
            for other in others:
                product += other
            place = maps[in_maps]
            product = one_by_one(product.reshape(side_by_side(place).shape))
            xp.add(product, for_each_pixel(bias), out=place)
        if dmaps is None:
            return None
        rows = as_rows(side_by_side(dmaps[in_maps]), groups)
        return ..., chunks.matmul(rows, columns.swapaxes(2, 3)).reshape(cut.shape)

    add_bands(dcut, step, maps, weight, windows, groups)
    dweight = None if dcut is None else dcut.transpose(1, 2, 3, 0, 4).reshape(weight.shape)
    return maps if need_maps else None, dweight


def scatter(
    xp: ModuleType, maps: Array, weight: Array, windows: Windows, groups: int,
    bias: Array | None = None,
) -> Array:  # fmt: skip
    """From feature maps back to an image, whose columns are weightᵀ @ maps."""
    stamps, channels = as_rows(weight, groups).swapaxes(1, 2), groups * weight.shape[1]
    image = xp.empty((len(maps), channels, *windows.image), dtype=maps.dtype)
    image[...] = for_each_pixel(bias)

    def step(in_image: Any, in_maps: Any, band: Windows) -> Term:
        part = side_by_side(maps[in_maps])
        cells = chunks.matmul(stamps, as_rows(part, groups))
        return in_image, col2im(xp, cells.reshape(channels, *band.kernel, *part.shape[1:]), band)

    add_bands(image, step, maps, weight, windows, groups)
    return image


def as_rows(a: Array, groups: int) -> Array:
    """One row for each filter or feature map: (groups, a group's filters, all the rest)."""
    return a.reshape(groups, len(a) // groups, math.prod(a.shape[1:]))


def by_slab(weight: Array, groups: int, slabs: int) -> Array:
    """A view: (slabs, groups, a group's filters, its channels, a slab's kernel cells)."""
    filters, channels, rows, columns = weight.shape
    cut = weight.reshape(groups, filters // groups, channels, slabs, rows * columns // slabs)
    return cut.transpose(3, 0, 1, 2, 4)


def count_slabs(maps: Array, weight: Array, windows: Windows, groups: int) -> int:
    """A product for each kernel row spares im2col most of its copying. But the weight must then be
    rearranged and the products added, which pays only with enough windows and channels."""
    filters, channels, rows, columns = weight.shape
    worthwhile = 2 * maps.size >= weight.size and channels * columns >= filters // groups
    return rows if is_large(maps) and windows.stride[0] == 1 and worthwhile else 1


def for_each_pixel(bias: Array | None) -> Array:
    """The bias, which has a value for each channel or for each pixel, ready to broadcast."""
    return 0 if bias is None else bias[:, None, None] if bias.ndim == 1 else bias


def add_bands(
    result: Array | None, step: Callable[[Any, Any, Windows], Term | None],
    maps: Array, weight: Array, windows: Windows, groups: int,
) -> None:  # fmt: skip
    """The columns of a whole batch would be huge. So take some samples, or a band of one.

    `step` gets that part's index in the image and in the maps, and its windows.
    """

    def locate(tile: chunks.Tile) -> Term | None:
        samples, channels, rows, _ = tile
        strip, band = windows.band(rows)
        return step((samples, channels, strip), tile, band)

    # Each window has a value in every map, and a column. BLAS likes many columns at once, so the
    # chunks are twice the usual size.
    filters, column = len(weight), groups * math.prod(weight.shape[1:])
    cost = (filters + column + 1) / max(filters, 1) / 2
    least = filters * 2 * chunks.NARROWEST_MATRIX
    chunks.accumulate(result, locate, maps, whole=(1, 3), cost=cost, least=least)


def conv_forward(
    xp: ModuleType, x: Array, weight: Array, bias: Array | None, windows: Windows, groups: int
) -> Array:
    return gather(xp, x, weight, windows, groups, bias)[0]


def conv_backward(
    xp: ModuleType, x: Array, weight: Array, dy: Array,
    need_dx: bool, need_dweight: bool, need_dbias: bool, windows: Windows, groups: int,
) -> Gradients:  # fmt: skip
    dx = scatter(xp, dy, weight, windows, groups) if need_dx else None
    dweight = None
    if need_dweight:
        _, dweight = gather(xp, x, weight, windows, groups, need_maps=False, dmaps=dy)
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
    dx = dweight = dbias = None
    if need_dx or need_dweight:
        dmaps = x if need_dweight else None
        dx, dweight = gather(xp, dy, weight, windows, groups, need_maps=need_dx, dmaps=dmaps)
    if need_dbias and bias is not None:
        dbias = total(dy, (0, 2, 3) if bias.ndim == 1 else 0)
    return dx, dweight, dbias
