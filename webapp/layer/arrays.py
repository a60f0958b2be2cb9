"""The arrays of a page, and the names that people give their cells."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from refimpl import Case, Input, Layer
from refimpl.core import Array, InputError
from refimpl.core.arrays import is_float
from refimpl.core.arrays.device import to_host
from refimpl.core.names import unknown_name

Index = tuple[int, ...]
_INDEXED = re.compile(r"(.+)\[\s*((?:\d{1,9}\s*,\s*)*\d{1,9})?\s*,?\s*\]")


@dataclass(frozen=True, eq=False)
class Shown:
    """An array of a page. `key` is its name in a case file, or saved.NAME."""

    key: str
    name: str
    array: Array
    axes: tuple[str, ...]  # "" for an axis with no name
    kind: str = "float"
    heatmap: bool = False
    boundaries: tuple[int, ...] = ()  # the rows at which the sequences of a ragged batch begin

    @property
    def group(self) -> str:
        return self.key.partition(".")[0]

    @property
    def position(self) -> int:
        """Among the inputs or the outputs."""
        return int(self.key.partition(".")[2])


def given_arrays(
    layer: Layer, inputs: Sequence[Array | None], grad_outputs: Sequence[Array | None] = ()
) -> list[Shown]:
    """What a visitor may change: the inputs and the upstream gradients."""
    shown = [
        Shown(slot.name, slot.label, to_host(a), _axes(each, a.ndim), each.kind, each.heatmap)
        for slot, a in Case(layer, tuple(inputs)).given.items()
        if (each := slot.input)
    ]
    starts = next((each.array for each in shown if each.axes == ("boundaries",)), None)
    if starts is not None and shown[0].array.shape[:1] == tuple(starts[-1:]):
        shown[0] = replace(shown[0], boundaries=tuple(starts.tolist()))
    return shown + [
        result(f"grad_output.{i}", f"d{name}", array, shown)
        for i, (name, array) in enumerate(zip(layer.outputs, grad_outputs, strict=False))
        if array is not None
    ]


def result(key: str, name: str, array: Array, inputs: Sequence[Shown]) -> Shown:
    """A computed array has no description, so its axes take after those of the first input."""
    axes = ("",) * array.ndim
    if inputs[0].axes[-2:] == ("rows", "columns") and array.ndim >= 4:
        axes = (*axes[:-4], "samples", "channels", "rows", "columns")
    return Shown(key, name, to_host(array), axes, "float" if is_float(array.dtype) else "index")


def gradient_of(given: Shown, array: Array) -> Shown:
    key = f"grad_input.{given.position}"
    return replace(given, key=key, name=f"d{given.name}", array=to_host(array), heatmap=False)


def find_array(text: str, arrays: Iterable[Shown]) -> Shown:
    """By its key or its name. Of two with one name, the first."""
    listed = list(arrays)
    for each in listed:
        if text.strip() in (each.key, each.name):
            return each
    raise InputError(unknown_name(text, [each.name for each in listed], "array"))


def split_cell(text: str, arrays: Iterable[Shown]) -> tuple[Shown, Index | None]:
    """`x[0,1]` as an array and an index, which is None for a bare name such as `x` or `xs[0]`."""
    listed = list(arrays)
    match = _INDEXED.fullmatch(text.strip())
    if not match or any(text.strip() == each.name for each in listed):
        return find_array(text, listed), None
    return find_array(match[1], listed), tuple(map(int, re.findall(r"\d+", match[2] or "")))


def find_cell(text: str, arrays: Iterable[Shown]) -> tuple[Shown, Index]:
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


def _axes(description: Input, count: int) -> tuple[str, ...]:
    before, after, _ = description.ends
    return (*before, *[""] * (count - len(before) - len(after)), *after)
