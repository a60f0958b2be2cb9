"""The right numbers in the wrong order: transposed, flipped or shifted."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, permutations, product

import numpy as np

from refimpl.core import Array

from ..survey import JUDGED
from .symptoms import Diagnosis, Symptoms


def rearranged(s: Symptoms) -> Diagnosis | None:
    for cause, how, repair in _rearrangements(s.shape):
        if s.explains(repair):
            return Diagnosis(cause, f"It matches the true gradient {how}.")
    return None


def _rearrangements(shape: tuple[int, ...]) -> Iterator[tuple[str, str, Callable[[Array], Array]]]:
    """Each with the change that undoes it. The tables have one more axis in front."""
    long = [axis for axis, n in enumerate(shape) if n > 1][-6:]
    for a, b in combinations(long, 2):
        how = f"with {_axes((a, b))} swapped" + ", then reshaped" * (shape[a] != shape[b])
        yield "transposed", how, partial(_swap_back, a=a + 1, b=b + 1)
    for count in range(1, len(long) + 1):
        for axes in combinations(long, count):
            flip = partial(np.flip, axis=tuple(axis + 1 for axis in axes))
            yield "flipped", f"reversed along {_axes(axes)}", flip
    moves = [{axis: by} for by in (1, -1, 2, -2, 3, -3, 4, -4) for axis in long]
    moves += [dict(zip(long[-2:], by, strict=False)) for by in product((1, -1, 2, -2), repeat=2)]
    for move in moves:
        if move and all(2 * abs(by) <= shape[axis] for axis, by in move.items()):
            how = " and ".join(f"by {by:+d} along axis {axis}" for axis, by in move.items())
            yield "shifted", f"moved {how}", partial(_move_back, move=move)


def _swap_back(table: Array, a: int, b: int) -> Array:
    return table.reshape(table.swapaxes(a, b).shape).swapaxes(a, b)


def _move_back(table: Array, move: dict[int, int]) -> Array:
    """Undo a shift. What was pushed off the end is unknown."""
    for axis, by in move.items():
        table = np.roll(table, -by, axis + 1)
        np.moveaxis(table, axis + 1, 0)[slice(-by, None) if by > 0 else slice(-by)] = np.nan
    return table


def _axes(axes: tuple[int, ...]) -> str:
    *others, last = map(str, axes)
    return f"axes {', '.join(others)} and {last}" if others else f"axis {last}"


def other_input(s: Symptoms) -> Diagnosis | None:
    """Does backward misread another input, such as a kernel that it should have flipped?"""
    survey, subject = s.survey, s.survey.subject
    for k, (part, shape) in enumerate(zip(subject.parts, subject.shapes, strict=True)):
        array = survey.point.values[part].reshape(shape)
        last = tuple(range(len(shape)))[-2:]
        readings = {f"reversed along {_axes(last)}": np.flip(array, last)} if last else {}
        for a, b in permutations(range(len(shape)), 2):
            if a < b and shape[a] == shape[b] > 1:
                readings[f"with {_axes((a, b))} swapped"] = array.swapaxes(a, b)
        for how, reading in readings.items() if k != s.k else ():
            x = survey.point.values.copy()
            x[part] = reading.ravel()
            claims = np.stack(
                [subject.probe_backward(g, x)[s.part] for g in survey.upstreams[JUDGED]]
            )
            if (np.abs(claims.reshape(s.claims.shape) - s.numeric) <= s.bars + s.slack)[
                s.known
            ].all():
                name = s.names[subject.checked[k]]
                return Diagnosis("", f"Backward would be right if it read {name} {how}.")
    return None
