"""Laying out an array of any number of axes in one picture: its planes side by side."""

import math
from dataclasses import dataclass

import numpy as np

from refimpl.core import Array, Shape

MOST_CELLS = 10_000
_LONGEST_LINE = 12
_ASPECT = 1.4  # the width of a typical panel over its height


@dataclass(frozen=True)
class Mosaic:
    """For each square of the picture, `cells` has a flat index into the array, or -1 for a gap."""

    cells: Array
    shape: Shape

    @classmethod
    def of(cls, shape: Shape) -> "Mosaic":
        """A large array is cut down to its leading corner."""
        shown = list(shape)
        while math.prod(shown) > MOST_CELLS:
            leading = [axis for axis, n in enumerate(shown[:-2]) if n > 1]
            axis = leading[0] if leading else int(np.argmax(shown))
            shown[axis] = (shown[axis] + 1) // 2
        if 0 in shown:
            return cls(np.full((1, 1), -1), shape)
        index: Array = (
            np.ravel_multi_index(tuple(np.indices(shown)), shape) if shape else np.zeros(1, int)
        )
        if index.ndim == 1:  # wrapped like text
            width = len(index) if len(index) <= _LONGEST_LINE else math.isqrt(2 * len(index))
            padded = np.pad(index, (0, -len(index) % width), constant_values=-1)
            return cls(padded.reshape(-1, width), shape)

        height, width = index.shape[-2:]
        planes = index.reshape(-1, height, width)

        def extent(across: int) -> float:
            down = -(-len(planes) // across)
            return float(max(across * (width + 1) / _ASPECT, down * (height + 1)))

        # Keep the axis before the planes in whole rows, if that costs little.
        across = min(range(1, len(planes) + 1), key=extent)
        natural = index.shape[-3] if index.ndim > 2 else 1
        across = natural if extent(natural) < 1.3 * extent(across) else across
        down = -(-len(planes) // across)
        cells = np.full((down * (height + 1) - 1, across * (width + 1) - 1), -1)
        for p, plane in enumerate(planes):
            top, left = p // across * (height + 1), p % across * (width + 1)
            cells[top : top + height, left : left + width] = plane
        return cls(cells, shape)

    def arrange(self, array: Array, gap: float | str) -> Array:
        """The array's values in their squares."""
        flat = np.asarray(array).ravel()
        return np.where(self.cells >= 0, flat[self.cells] if flat.size else gap, gap)

    def labels(self) -> list[list[str]]:
        """The index of each square, as text."""
        if self.shape == () or 0 in self.shape:
            return [[""]]
        index = np.stack(np.unravel_index(np.maximum(self.cells, 0), self.shape), axis=-1)
        return [[str(cell) for cell in row] for row in index.tolist()]
