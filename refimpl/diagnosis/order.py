"""The right numbers in the wrong order: transposed, flipped or shifted."""

from collections.abc import Iterator
from itertools import combinations, permutations, product

import numpy as np

from refimpl.core import Array, Shape
from refimpl.core.definition.functions import Function

from .findings import Cause, Diagnosis
from .mismatch import Mismatch
from .wording import name_axes


def rearranged(m: Mismatch) -> Diagnosis | None:
    if not m.shape:
        return None
    index = np.array(np.unravel_index(m.measured, m.shape))
    ways: dict[Cause, Function] = {"transposed": _transposes, "flipped": _flips, "shifted": _shifts}
    for cause, moves in ways.items():
        for how, sources in moves(index, m.shape):
            if m.explains(sources=sources):
                return Diagnosis(cause, f"It matches {m.truth_name} {how}.")
    return None


# Each of these gives ways to reorder an array, and where each way takes the elements at `index`.


def _transposes(index: Array, shape: Shape) -> Iterator[tuple[str, Array]]:
    long = _long_axes(shape)
    for order in sorted(permutations(long), key=lambda o: np.not_equal(o, long).sum())[1:]:
        lengths = [shape[axis] for axis in order]
        moved = tuple(a for a, b in zip(long, order, strict=True) if a != b)
        how = f"{name_axes(moved)} swapped" if len(moved) == 2 else f"its axes in the order {order}"
        reshaped = ", then reshaped" * (lengths != [shape[axis] for axis in long])
        yield f"with {how}{reshaped}", np.ravel_multi_index(tuple(index[list(order)]), lengths)


def _flips(index: Array, shape: Shape) -> Iterator[tuple[str, Array]]:
    long = _long_axes(shape)
    for axes in (each for count in range(len(long)) for each in combinations(long, count + 1)):
        flipped = [shape[a] - 1 - i if a in axes else i for a, i in enumerate(index)]
        yield f"reversed along {name_axes(axes)}", np.ravel_multi_index(flipped, shape)


def _shifts(index: Array, shape: Shape) -> Iterator[tuple[str, Array]]:
    """What is pushed off the end is left out, so that a roll and a shift into zeros both match."""
    long = _long_axes(shape)
    moves = [{axis: by} for size in range(1, 33) for by in (size, -size) for axis in long]
    moves += [dict(zip(long[-2:], by, strict=False)) for by in product((1, -1, 2, -2), repeat=2)]
    for move in moves:
        if move and all(2 * abs(by) <= shape[axis] for axis, by in move.items()):
            shifted = index + np.array([[move.get(axis, 0)] for axis in range(len(shape))])
            inside = ((shifted >= 0) & (shape > shifted.T).T).all(axis=0)
            sources = np.ravel_multi_index(tuple(shifted), shape, mode="clip")
            how = " and ".join(f"by {by:+d} along axis {axis}" for axis, by in move.items())
            yield f"moved {how}", np.where(inside, sources, -1)


def _long_axes(shape: Shape) -> list[int]:
    long = [axis for axis, n in enumerate(shape) if n > 1]
    return long if len(long) <= 6 else []  # the orders of more are too many to try
