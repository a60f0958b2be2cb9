"""The arrays of a page, and the names that people give their cells."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from refimpl import Case
from refimpl.core import Array, InputError, Slot
from refimpl.core.arrays.device import to_host
from refimpl.core.names import unknown_name

Index = tuple[int, ...]
_INDEXED = re.compile(r"(.+)\[\s*((?:\d{1,9}\s*,\s*)*\d{1,9})?\s*,?\s*\]")


@dataclass(frozen=True, eq=False)
class Shown:
    """An array of a page."""

    slot: Slot
    array: Array
    axes: tuple[str, ...]  # "" for an axis with no name
    gradient: Slot | None = None  # of an input. That of a gradient is its own slot
    boundaries: tuple[int, ...] = ()  # the rows at which the sequences of a ragged batch begin

    @property
    def name(self) -> str:
        return self.slot.label

    @property
    def position(self) -> int:
        return self.slot.position

    @property
    def is_heatmap(self) -> bool:
        declared = self.slot.input if self.slot.role == "input" else None
        return bool(declared and declared.heatmap and self.array.ndim >= 2)


def shown_arrays(case: Case, results: Mapping[Slot, Array] | None = None) -> list[Shown]:
    """The case's inputs and upstream gradients, and then `results`."""
    shown: list[Shown] = []
    for slot, array in {**case.given, **(results or {})}.items():
        axes, gradient = ("",) * array.ndim, None
        if slot.input:
            before, after, _ = slot.input.ends
            axes = (*before, *axes[len(before) + len(after) :], *after)
            gradient = case.slots.grad_inputs[slot.position]
        elif shown[0].axes[-2:] == ("rows", "columns") and array.ndim >= 4:
            # It has no description, so its axes take after those of the first input.
            axes = (*axes[:-4], "samples", "channels", "rows", "columns")
        shown.append(Shown(slot, to_host(array), axes, gradient))
    starts = next((each.array for each in shown if each.axes == ("boundaries",)), None)
    if starts is None or shown[0].array.shape[:1] != tuple(starts[-1:]):
        return shown
    ragged, boundaries = shown[0].gradient, tuple(starts.tolist())  # the first input, and its own
    return [replace(s, boundaries=boundaries) if s.gradient == ragged else s for s in shown]


def gradient_of(given: Shown, array: Array) -> Shown:
    return replace(given, slot=given.gradient or given.slot, array=to_host(array))


def find_array(text: str, arrays: Sequence[Shown]) -> Shown:
    """By its name in a case file, or in the loops. Of two with one name, the first."""
    for each in arrays:
        if text.strip() in (each.slot.name, each.name):
            return each
    raise InputError(unknown_name(text, [each.name for each in arrays], "array"))


def split_cell(text: str, arrays: Sequence[Shown]) -> tuple[Shown, Index | None]:
    """`x[0,1]` as an array and an index, which is None for a bare name such as `x` or `xs[0]`."""
    match = _INDEXED.fullmatch(text.strip())
    if not match or any(text.strip() == each.name for each in arrays):
        return find_array(text, arrays), None
    return find_array(match[1], arrays), tuple(map(int, re.findall(r"\d+", match[2] or "")))


def find_cell(text: str, arrays: Sequence[Shown]) -> tuple[Shown, Index]:
    shown, index = split_cell(text, arrays)
    if not holds(shown, index or ()):
        raise InputError(f"{shown.name} has shape {shown.array.shape}, so no cell {text[:40]}.")
    return shown, index or ()


def holds(shown: Shown, index: Index) -> bool:
    return len(index) == shown.array.ndim and bool(np.less(index, shown.array.shape).all())


def cell_name(name: str, index: Index) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def largest(*arrays: Array) -> float:
    """The size of the largest finite value."""
    return max(float(np.abs(each[np.isfinite(each)]).max(initial=0)) for each in arrays)


def index_of_largest(array: Array) -> Index:
    return tuple(map(int, np.unravel_index(np.argmax(array), np.shape(array))))


def difference(a: Array, b: Array) -> Array:
    """a − b, and 0 where both are NaN, or the same infinity."""
    a, b = np.asarray(a, float), np.asarray(b, float)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, a - b)


def gaps_between(a: Array, b: Array) -> Array:
    """The size of the difference. A NaN is infinitely far from any number."""
    return np.nan_to_num(np.abs(difference(a, b)), nan=np.inf, posinf=np.inf)
