"""Memory in which a kernel's slips do no harm, and show.

Every array lies inside a larger block, whose other cells hold a known value. A read out of bounds
then shows in the result, and a write in the block. Neither can crash the process.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from refimpl.core import Array, Shape
from refimpl.core.arrays import DType
from refimpl.core.arrays.strides import span, strides_of

MARGIN = 4096  # cells before a block. After it there are twice its own on top of these


@dataclass(frozen=True)
class Layout:
    """Where an array's cells lie. Steps and offsets count cells."""

    strides: Shape
    offset: int = 0  # of its first cell, from the start of its memory
    memory: Hashable = None  # the same for arrays that are views of one another
    identity: Hashable = None  # the same for one array that is passed twice

    def alone(self) -> "Layout":
        return replace(self, memory=None, identity=None)

    def reach(self, shape: Shape) -> range:
        """The cells of its memory from its lowest to its highest."""
        lowest = self.offset + 1 - span(shape, [min(step, 0) for step in self.strides])
        return range(lowest, lowest + span(shape, self.strides))


@dataclass(eq=False)
class Block:
    cells: Array
    owned: Array  # the cells that belong to some array
    fill: Array
    fetch: Callable[[], Array] | None = None  # if it was sent to a device: all past the margin


class Placed(NamedTuple):
    """An array in a block. Its layout counts from the end of the block's front margin."""

    array: Array
    block: Block
    layout: Layout


@dataclass
class Memory:
    """The blocks of one run."""

    outside: float = 0  # what lies around and between the cells of arrays
    unwritten: float = 0  # what a new, empty array holds
    allocations: bool = True  # whether to watch what the function allocates, too
    blocks: list[Block] = field(default_factory=list)
    _fills: Iterator[float] = field(default_factory=lambda: (1 - k % 31 / 64 for k in count()))

    def fill(self) -> float:
        """For the next block. If all were alike, copying one margin to another would not show."""
        return self.outside * next(self._fills)

    def place(self, arrays: Sequence[Any], layouts: Sequence[Layout | None]) -> list[Any]:
        """Each array that has a layout, as a `Placed`. Those that share memory still do."""
        placed, groups = list(arrays), dict[Hashable, dict[int, Layout]]()
        for i, layout in enumerate(layouts):
            if layout:
                groups.setdefault((layout.memory or i, arrays[i].dtype), {})[i] = layout
        for group in groups.values():
            reaches = [layout.reach(arrays[i].shape) for i, layout in group.items()]
            first = min(each.start for each in reaches)
            skipped = max(first // 64 - 1, 0) * 64  # which keeps an offset, and its alignment
            size = max(*(each.stop - skipped for each in reaches), *(arrays[i].size for i in group))
            block = self._block(size, arrays[next(iter(group))].dtype)
            known: dict[Hashable, Placed] = {}
            for i, layout in group.items():
                moved = replace(layout, offset=layout.offset - skipped)
                placed[i] = known.setdefault(layout.identity or i, _put(arrays[i], block, moved))
        return placed

    def _block(self, size: int, dtype: DType) -> Block:
        # Whole numbers may be used as indices, and 0 is a safe one.
        fill = np.array(0 if dtype.kind in "biu" else self.fill()).astype(dtype)
        length = 2 * MARGIN + 3 * size
        self.blocks.append(Block(np.full(length, fill), np.zeros(length, bool), fill))
        return self.blocks[-1]

    def spilled(self) -> bool:
        """Whether something wrote to a cell that belongs to no array."""
        for block in self.blocks:
            if block.fetch:
                block.cells[MARGIN:] = block.fetch()
            spare = block.cells[~block.owned]
            if spare.tobytes() != np.full(spare.shape, block.fill).tobytes():
                return True
        return False


def _put(values: Array, block: Block, layout: Layout) -> Placed:
    def view(cells: Array) -> Array:
        steps = [step * cells.itemsize for step in layout.strides]
        start = (MARGIN + layout.offset) * cells.itemsize
        return np.ndarray(values.shape, cells.dtype, cells, start, steps)

    array = view(block.cells)
    array[...], view(block.owned)[...] = values, True
    return Placed(array, block, layout)


def dense_layouts(arrays: Sequence[Any]) -> list[Layout | None]:
    """With no gaps and nothing shared, but with each array's own order of axes."""
    like = (np.empty_like(each) if isinstance(each, np.ndarray) else None for each in arrays)
    return [None if each is None else Layout(strides_of(each)) for each in like]


def same_bits(a: Array, b: Array) -> bool:
    return bool(a.shape == b.shape and a.tobytes() == b.tobytes())
