"""An array as the browser draws it: the whole of a small one, and one slice of a large one."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from refimpl.core import Array, Direction, RefimplError, Shape
from refimpl.core.arrays import is_float

from .arrays import Index, Shown, find_cell, largest

Slices = Mapping[Shape, Index]  # a cell to be in view. Arrays of one shape are sliced alike.

WRONG, KINK, UNSURE, PEAK, BLANK, PLAIN = "x", "k", "?", "p", "_", "."

WHOLE = 4_096  # so few cells are never sliced
_MOST_CELLS = 16_000  # but for a single plane
_LONGEST_SIDE = 256
_MOST_PLANES = 64


@dataclass(frozen=True)
class Grid:
    """static/layer/grid.js reads these fields."""

    key: str  # of the array whose cell a click selects
    gradient: str  # the key of its gradient. Only an input, or a gradient itself, has one
    given: bool  # to the layer, and so open to edits
    direction: Direction
    name: str
    title: str
    shape: Shape
    axes: tuple[str, ...]
    origin: Index  # the slice's first cell
    extent: Shape
    values: str  # float64 in base64, which has room for NaN and inf where JSON has none
    scale: str  # "signed", "size", "count" or "class"
    limit: float
    marks: str  # a character for each cell, or none
    boundaries: tuple[int, ...]

    @property
    def sliced(self) -> bool:
        return self.extent != self.shape

    @property
    def ranges(self) -> str:
        """The slice, as Python would write it."""
        spans = zip(self.origin, self.extent, self.shape, strict=True)
        return ", ".join(
            ":" if n == whole > 1 else str(start) if n == 1 else f"{start}:{start + n}"
            for start, n, whole in spans
        )

    def neighbour(self, step: int) -> str:
        """A cell of the slice before or after this one."""
        extent = _extent(self.shape)
        counts = [-(-whole // n) for whole, n in zip(self.shape, extent, strict=True)]
        here = np.ravel_multi_index(tuple(np.floor_divide(self.origin, extent)), counts)
        there = np.unravel_index((here + step) % math.prod(counts), counts)
        return f"{self.name}[{','.join(map(str, np.multiply(there, extent)))}]"

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def read_slices(cells: Iterable[str], arrays: Sequence[Shown]) -> Slices:
    """Of two cells in arrays of one shape, the later counts. One that is gone is passed over."""
    slices = {}
    for text in cells:
        with suppress(RefimplError):
            shown, index = find_cell(text, arrays)
            slices[shown.array.shape] = index
    return slices


def marks_of(masks: Mapping[str, Array]) -> Array:
    """For each cell, the first mark whose mask holds it."""
    return np.select(list(masks.values()), [np.uint8(ord(m)) for m in masks], np.uint8(ord(PLAIN)))


def grid(
    shown: Shown,
    slices: Slices,
    values: Array | None = None,
    title: str = "",
    limit: float = 0,
    marks: Array | None = None,
    scale: str = "",
) -> Grid:
    """`values`, if given, take the place of the array's own."""
    array = np.asarray(shown.array if values is None else values)
    extent = _extent(array.shape)
    wanted = slices.get(array.shape, (0,) * array.ndim)
    origin = tuple(i - i % max(n, 1) for i, n in zip(wanted, extent, strict=True))
    window = tuple(slice(start, start + n) for start, n in zip(origin, extent, strict=True))
    part = np.asarray(array[window], "<f8")
    if marks is None and shown.is_heatmap and array.size:
        marks = marks_of({PEAK: array == np.fmax.reduce(array, axis=(-2, -1), keepdims=True)})
    real = shown.slot.is_real if shown.slot.input else is_float(shown.array.dtype)
    return Grid(
        key=shown.slot.name,
        gradient=shown.gradient.name if shown.gradient else "",
        given=not shown.slot.is_result,
        direction=shown.slot.direction,
        name=shown.name,
        title=title or shown.name,
        shape=array.shape,
        axes=shown.axes,
        origin=origin,
        extent=part.shape,
        values=base64.b64encode(part.tobytes()).decode(),
        scale=scale or ("signed" if real else "count"),
        limit=limit or largest(part),
        marks="" if marks is None else np.asarray(marks[window]).tobytes().decode(),
        boundaries=shown.boundaries,
    )


def _extent(shape: Shape) -> Shape:
    """The shape of a slice: whole planes where they fit, and as many of them as stay legible."""
    if math.prod(shape) <= WHOLE:
        return shape
    if len(shape) == 1:
        return (WHOLE,)
    leading, plane = list(shape[:-2]), [min(n, _LONGEST_SIDE) for n in shape[-2:]]
    planes = min(max(_MOST_CELLS // math.prod(plane), 1), _MOST_PLANES)
    while math.prod(leading) > planes:
        longest = leading.index(max(leading))
        leading[longest] = (leading[longest] + 1) // 2
    return (*leading, *plane)
