"""A user's function and its derivatives, as flat lists of NumPy arrays, whatever its framework."""

import copy
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from refimpl.core import Array, InputError
from refimpl.core.definition.functions import Function

from .base import Arrays
from .memory import Layout, Memory, dense_layouts

# What may be done for a function, to see whether its fault then goes: every array in C order, or
# a copy of each upstream gradient. Or, if it is allowed out of bounds, margins in every call.
Remedy: TypeAlias = Literal["pack", "copy", "guard"]
Lay: TypeAlias = Callable[[Arrays], list[Any]]  # from some arrays to their `Placed` stand-ins


class Overwrite(NamedTuple):
    """An array that changed behind autograd's back."""

    direction: Literal["forward", "backward"]
    what: Literal["input", "constant", "upstream", "saved", "result"]
    place: int | None = None  # the input that changed, or whose gradient took the array's place


@dataclass
class Seen:
    """What one watched run of both passes gave, and did."""

    outputs: Arrays
    gradients: Arrays
    changes_inputs: bool = False  # whether or not it has the right to
    changes_upstream: bool = False
    overwrites: list[Overwrite] = field(default_factory=list)
    spilled: bool = False
    again: Arrays | Exception | None = None  # from a second backward pass on the same graph


class Program:
    """`inputs` has NumPy arrays, and None or any other object for what is passed on as it is.

    `layouts` says how the caller's own arrays lay in memory, if they can be watched there.
    """

    inputs: list[Any]
    names: list[str]
    layouts: Sequence[Layout | None] = ()
    remedies: Sequence[Remedy] = ()
    remedy: Remedy | None = None  # the one in force
    runs_forward = True  # whether `backward` does, or else relies on the last call of `forward`
    conjugates = False  # whether a complex gradient is ∂/∂re - i ∂/∂im, and not plus

    unread: Sequence[str] = ()  # inputs that have a gradient, and are passed on all the same

    # What is found out as it runs.
    without_gradient: Sequence[int] = ()  # outputs, which are left out
    severed: frozenset[int] = frozenset()  # inputs that autograd cannot reach
    has_jvp = False  # one of its own, which backward does not use

    def forward(self, *inputs: Any) -> Any:
        raise NotImplementedError

    def backward(self, upstream: Any, *inputs: Any) -> Any:
        raise NotImplementedError

    def jvp(self, tangents: Mapping[int, Array], *inputs: Any) -> Arrays:
        """How fast each output moves, if the inputs at these places move at these rates."""
        raise NotImplementedError

    def differentiated(self, places: Sequence[int], upstream: Arrays) -> "Program":
        """Backward as a forward: from the inputs and `upstream` to the gradients at `places`."""
        raise NotImplementedError

    def watch(self, memory: Memory, inputs: Callable[[], list[Any]], upstream: Lay) -> Seen:
        """Both passes in this memory. `upstream` gives the upstream gradients for the outputs."""
        raise NotImplementedError

    def _guarded(self, arrays: Sequence[Any]) -> Sequence[Any]:
        return Memory().place(arrays, dense_layouts(arrays)) if self.remedy == "guard" else arrays

    def in_c_order(self) -> Self:
        other = copy.copy(self)
        other.inputs = [a.copy("C") if isinstance(a, np.ndarray) else a for a in self.inputs]
        return other

    def remedied(self, remedy: Remedy) -> Self:
        other = self.in_c_order() if remedy == "pack" else copy.copy(self)
        other.remedy = remedy
        return other


def refuse_coarse(dtype: object, name: str) -> None:
    if re.search("float[48]|complex32", str(dtype)):
        raise InputError(
            f"{name} has the dtype {dtype}, which is too coarse for finite differences. "
            "Check the function in a finer one, such as float32."
        )


def upstream_names(count: int) -> list[str]:
    return ["the upstream gradient" + f" {k}" * (count > 1) for k in range(count)]


def argument_names(function: Function, count: int, skip: int = 0) -> list[str]:
    """What a function calls its first `count` arguments, after the first `skip`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
    except (TypeError, ValueError):  # not every builtin has a signature
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [names[i] if i < len(names) else f"input {i}" for i in range(count)]


def leaf_names(function: Function, paths: Sequence[tuple[Any, Any]], skip: int = 0) -> list[str]:
    """Names such as params['w'], for the leaves of a list of nested arguments."""
    names = argument_names(function, max((path[0].idx + 1 for path, _ in paths), default=0), skip)
    return [names[path[0].idx] + "".join(map(str, path[1:])) for path, _ in paths]


def numbers_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
