"""Sliding windows as strided slices, for vectorized convolution, pooling and the CRF."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

from refimpl.core import Array, InputError, Pair


@dataclass(frozen=True)
class Windows:
    """`count` windows down and across an image of size `image`."""

    image: Pair
    count: Pair
    kernel: Pair
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    start: Pair = (0, 0)

    def __post_init__(self) -> None:
        rows, columns = (n + 2 * p for n, p in zip(self.image, self.padding, strict=True))
        if rows * columns > 2**36:
            raise InputError(f"with its padding, the image would be {rows:,} × {columns:,} pixels.")

    @classmethod
    def fit(
        cls,
        image: Pair,
        kernel: Pair,
        stride: Pair,
        padding: Pair,
        dilation: Pair = (1, 1),
        start: Pair = (0, 0),
        ceil_mode: bool = False,
    ) -> "Windows":
        """As many windows as fit. With `ceil_mode`, the last may hang over the edge."""
        count = []
        for axis, unit in enumerate(("rows", "columns")):
            length, step, pad = image[axis] - start[axis], stride[axis], padding[axis]
            span = dilation[axis] * (kernel[axis] - 1) + 1
            room = length + 2 * pad - span
            n = 1 + (-(-room // step) if ceil_mode else room // step)
            if ceil_mode and (n - 1) * step >= length + pad:
                n -= 1  # a window must begin before the image ends
            if n < 1:
                dilated = f" with dilation {dilation[axis]}" * (dilation[axis] > 1)
                skipped = f" after start {start[axis]}" * (start[axis] > 0)
                raise InputError(
                    f"the kernel {kernel} is larger than the input {image}: it spans {span} "
                    f"{unit}{dilated}, but x has {length}{skipped}, and padding adds {2 * pad}."
                )
            count.append(n)
        return cls(image, (count[0], count[1]), kernel, stride, padding, dilation, start)

    def slices(self, axis: int) -> list[slice]:
        """For each kernel row (axis 0) or column (axis 1), where the windows have it."""
        stride, dilation = self.stride[axis], self.dilation[axis]
        reach = (self.count[axis] - 1) * stride + 1
        firsts = range(0, self.kernel[axis] * dilation, dilation)
        return [slice(first, first + reach, stride) for first in firsts]

    def taps(self) -> list[Any]:
        """For each kernel cell in reading order, the slice of the canvas that holds that cell
        of every window."""
        rows, columns = self.slices(0), self.slices(1)
        return [(..., row, column) for row in rows for column in columns]

    def put_back(self, blank: Array, parts: Iterable[Array], axis: int) -> None:
        """Add each part to its one of `slices(axis)`, along the last axis of a blank array."""
        for cut, part in zip(self.slices(axis), parts, strict=True):
            view = blank[..., cut]
            if cut.start < cut.step:  # no earlier slice has been here, and storing is faster
                view[...] = part
            else:
                view += part

    def band(self, rows: slice) -> tuple[slice, "Windows"]:
        """The strip of the image that these rows of windows cover, and their windows on it."""
        if rows.stop is None:
            return rows, self
        count = rows.stop - rows.start
        top = self.start[0] + rows.start * self.stride[0] - self.padding[0]
        bottom = top + self._span(0, count)
        first, last = (min(max(row, self.start[0]), self.image[0]) for row in (top, bottom))
        return slice(first, last), replace(
            self,
            image=(last - first, self.image[1]),
            count=(count, self.count[1]),
            padding=(min(max(first - top, 0), bottom - top), self.padding[1]),
            start=(0, self.start[1]),
        )

    @cached_property
    def size(self) -> Pair:
        """That of the canvas: large enough for the padding and for every window."""
        rows, columns = (
            max(self.image[a] - self.start[a] + 2 * self.padding[a], self._span(a, self.count[a]))
            for a in (0, 1)
        )
        return rows, columns

    def canvas(self, xp: ModuleType, like: Array, fill: float = 0) -> Array:
        """A blank canvas for each plane of `like`."""
        return xp.full((*like.shape[:-2], *self.size), fill, dtype=like.dtype)

    def pad(self, xp: ModuleType, x: Array, fill: float = 0) -> Array:
        """A canvas with the image on it. It may be x itself."""
        if self._is_bare:
            return x
        canvas = self.canvas(xp, x, fill)
        canvas[self._on_canvas] = x[self._in_image]
        return canvas

    def crop(self, xp: ModuleType, canvas: Array) -> Array:
        """The backward pass of `pad`. It may be a view of the canvas."""
        if self.start == (0, 0):
            return canvas[self._on_canvas]
        x = xp.zeros((*canvas.shape[:-2], *self.image), dtype=canvas.dtype)
        x[self._in_image] = canvas[self._on_canvas]
        return x

    def _span(self, axis: int, count: int) -> int:
        """The rows or columns that so many windows cover."""
        return (count - 1) * self.stride[axis] + (self.kernel[axis] - 1) * self.dilation[axis] + 1

    @property
    def _is_bare(self) -> bool:
        return self.padding == self.start == (0, 0) and self.size == self.image

    @property
    def _in_image(self) -> Any:
        return ..., slice(self.start[0], None), slice(self.start[1], None)

    @cached_property
    def _on_canvas(self) -> Any:
        sizes = zip(self.padding, self.image, self.start, strict=True)
        return ..., *(slice(pad, pad + length - start) for pad, length, start in sizes)
