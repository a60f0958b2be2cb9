"""A layer's inputs: their description, and the checks that follow from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..arrays import Array, as_indices, as_mask, as_real
from ..errors import DefinitionError, InputError
from ..names import unknown_name

_READERS = {"float": as_real, "statistic": as_real, "index": as_indices, "mask": as_mask}


@dataclass(frozen=True)
class Input:
    """One input of a layer.

    `axes` names the axes, such as "samples, channels, ...". Axes that share a name must have
    the same length in every input. Only the kind "float" has a gradient.
    """

    name: str
    axes: str = "..."
    kind: Literal["float", "statistic", "index", "mask"] = "float"
    optional: bool = False
    many: bool = False  # the last input may stand for one or more arrays, passed on as a tuple
    heatmap: bool = False  # each plane scores positions, so pictures mark its peak

    def __post_init__(self) -> None:
        if self.kind not in _READERS:
            raise DefinitionError(unknown_name(self.kind, _READERS, "kind of input"))

    @cached_property
    def ends(self) -> tuple[list[str], list[str], bool]:
        """The names before "..." and after it, and whether it is there."""
        first, dots, last = self.axes.partition("...")
        before, after = ([a.strip() for a in end.split(",") if a.strip()] for end in (first, last))
        return before, after, bool(dots)

    def lengths(self, array: Array) -> Iterator[tuple[str, int]]:
        """The name and length of each named axis of `array`."""
        before, after, open_ended = self.ends
        needed = len(before) + len(after)
        if array.ndim < needed or (array.ndim > needed and not open_ended):
            count = f"{'at least ' * open_ended}{needed} {'axis' if needed == 1 else 'axes'}"
            raise InputError(
                f"{self.name} must have {count} ({self.axes}), but has shape {array.shape}."
            )
        yield from zip(before, array.shape, strict=False)
        yield from zip(after, array.shape[array.ndim - len(after) :], strict=True)

    def __str__(self) -> str:
        return self.name + "?" * self.optional + "..." * self.many


def check_count(declared: Sequence[Input], count: int) -> None:
    least = max((i + 1 for i, each in enumerate(declared) if not each.optional), default=0)
    if count < least or (count > len(declared) and not declared[-1].many):
        signature = ", ".join(map(str, declared))
        missing = [each.name for each in declared[count:] if not each.optional]
        detail = f" Missing: {', '.join(missing)}." if missing else ""
        raise InputError(f"the inputs are ({signature}), but {count} came.{detail}")


def read_inputs(
    declared: Sequence[Input], names: Sequence[str], values: Sequence[object]
) -> tuple[Array | None, ...]:
    """`values` as arrays, once their types and named axes are right."""
    arrays: list[Array | None] = []
    seen: dict[str, tuple[int, str, Array]] = {}
    for i, (name, value) in enumerate(zip(names, values, strict=False)):
        description = declared[min(i, len(declared) - 1)]
        if value is None:
            if not description.optional:
                raise InputError(f"{name} is None, but it is required.")
            arrays.append(None)
            continue
        array = _READERS[description.kind](value, name)
        for axis, length in description.lengths(array):
            expected, other, other_array = seen.setdefault(axis, (length, name, array))
            if length != expected:
                raise InputError(
                    f"{name} has {length} {axis} (shape {array.shape}), "
                    f"but {other} has {expected} (shape {other_array.shape})."
                )
        arrays.append(array)
    return tuple(arrays)
