"""The calls that a case makes to its layer's loops, caught so that they can be replayed.

A real run decides what the loops are given: views, constants, zeroed arrays. So we make one, with
stand-ins for the loops that only note their arguments.
"""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from refimpl.core import Array, Case, Layer, Run, Shape
from refimpl.core.arrays import DType
from refimpl.core.backends import Direction
from refimpl.core.functions import Function, parameters
from refimpl.core.inputs import spread

Role = Literal["input", "output", "saved", "grad_output", "grad_input"]


@dataclass(frozen=True)
class Slot:
    """One array of a case."""

    name: str  # as in a case file, or "saved.NAME"
    label: str  # as in the loops: "weight", "dxs[1]"
    role: Role
    shape: Shape  # the real one. The loops may see another, with the cells in the same order
    dtype: DType

    @property
    def is_result(self) -> bool:
        return self.role not in ("input", "grad_output")

    @property
    def direction(self) -> Direction:
        return "backward" if self.role.startswith("grad") else "forward"


@dataclass(frozen=True)
class Call:
    function: Function
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Calls:
    """The passes of a case that have loops, and the arrays of the case, by label."""

    passes: Mapping[Direction, Call]
    slots: Mapping[str, Slot]
    differentiable: bool  # whether the case has a backward pass at all

    def is_filled(self, label: str) -> bool:
        """Whether loops fill this array. What a vectorized forward saved is given to them."""
        slot = self.slots.get(label)
        return slot is not None and slot.is_result and slot.direction in self.passes

    def arguments(
        self, direction: Direction, arrays: dict[str, Any], wrap: Callable[[str, Array], Any]
    ) -> dict[str, Any]:
        """The arguments of a pass, with `wrap(label, array)` in place of each array.

        `arrays` collects those, so that backward is given what forward filled.
        """

        def swap(label: str, value: Any) -> Any:
            if isinstance(value, tuple) and value and isinstance(value[0], np.ndarray):
                return tuple(swap(f"{label}[{i}]", part) for i, part in enumerate(value))
            if not isinstance(value, np.ndarray):
                return value
            if label not in arrays:
                arrays[label] = wrap(label, value)
            return arrays[label]

        return {name: swap(name, value) for name, value in self.passes[direction].arguments.items()}


def catch_calls(case: Case) -> Calls:
    """What the loops would be given. No loop runs."""
    layer = case.layer
    passes: dict[Direction, Call] = {}
    listener = copy.copy(layer)
    object.__setattr__(listener, "__class__", _listening(layer.__class__))  # type: ignore[arg-type]
    vars(listener).update(_heard=passes, _original=layer)
    run = listener.forward(*case.inputs, backend="loops", strict=False)
    upstream = upstream_of(case, run)
    gradients = run.backward(*upstream) if upstream and layer.backward_loops else ()

    inputs = [label for label, _ in spread(layer.declared_inputs(), len(run.inputs))]
    groups: list[tuple[Role, list[str], Any]] = [
        ("input", inputs, run.inputs),
        ("output", list(layer.outputs), run.outputs),
        ("grad_output", [f"d{name}" for name in layer.outputs], run.outputs if upstream else ()),
        ("grad_input", [f"d{name}" for name in inputs], gradients),
    ]
    slots = [
        Slot(f"{role}.{i}", label, role, array.shape, array.dtype)
        for role, labels, arrays in groups
        for i, (label, array) in enumerate(zip(labels, arrays, strict=False))
        if array is not None
    ]
    for name, array in run.saved.items():
        renewed = any(name == each.name for each in layer.declared_inputs())
        slots.append(
            Slot(f"saved.{name}", "new_" * renewed + name, "saved", array.shape, array.dtype)
        )
    return Calls(passes, {slot.label: slot for slot in slots}, bool(upstream))


def upstream_of(case: Case, run: Run) -> tuple[Array | None, ...]:
    """The arguments of backward, or () if the case has no backward pass."""
    indices = any(output.dtype.kind == "i" for output in run.outputs)
    if indices or not run.backward_backend or not case.grad_outputs:
        return ()
    return (*case.grad_outputs, *[None] * (len(run.outputs) - len(case.grad_outputs)))


@functools.cache
def _listening(cls: type[Layer]) -> type[Layer]:
    directions: tuple[Direction, ...] = ("forward", "backward")
    stand_ins = {
        f"{direction}_loops": _stand_in(direction, function)
        for direction in directions
        if (function := getattr(cls, f"{direction}_loops"))
    }
    return type(cls.__name__, (cls,), stand_ins)


def _stand_in(direction: Direction, function: Function) -> Function:
    asked = parameters(function)

    @functools.wraps(function)
    def listen(self: Any, **arguments: Any) -> None:
        if "self" in asked:
            arguments["self"] = self._original
        self._heard[direction] = Call(function, arguments)

    keyword = inspect.Parameter.KEYWORD_ONLY
    listed = {"self": inspect.Parameter("self", keyword), **asked}.values()
    signature = inspect.Signature([each.replace(kind=keyword) for each in listed])
    listen.__signature__ = signature  # type: ignore[attr-defined]
    return listen
