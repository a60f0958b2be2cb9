"""The calls that a case makes to its layer's loops, caught so that they can be replayed.

A real run decides what the loops are given: views, constants, zeroed arrays. So we make one that
notes each call, and does not carry it out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from refimpl.core import Array, Case, Direction, Run, Slot
from refimpl.core.definition.functions import Function
from refimpl.core.definition.slots import present
from refimpl.core.errors import about
from refimpl.core.running.backends import Mode, Version
from refimpl.core.running.binding import Binding


@dataclass(frozen=True)
class Call:
    function: Function
    binding: Binding


@dataclass(frozen=True)
class Calls:
    """The passes of a case that have loops, and an array like each of the case's own.

    The loops may see an array in another shape, with the cells in the same order.
    """

    passes: Mapping[Direction, Call]
    like: Mapping[Slot, Array]
    differentiable: bool  # whether the case has a backward pass at all

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """By label."""
        return {slot.label: slot for slot in self.like}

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

        def swap(label: str, array: Array) -> Any:
            if label not in arrays:
                arrays[label] = wrap(label, array)
            return arrays[label]

        function, binding = self.passes[direction].function, self.passes[direction].binding
        given = {slot: swap(slot.label, a) for slot, a in binding.read_by(function).items()}
        return {
            name: swap(name, value) if _is_table(name, value, binding) else value
            for name, value in binding.extended(given).arguments(function).items()
        }


def _is_table(name: str, value: object, binding: Binding) -> bool:
    return name in binding.constants and isinstance(value, np.ndarray)


def catch_calls(case: Case) -> Calls:
    """What the loops would be given. No loop runs."""
    layer = case.layer
    passes: dict[Direction, Call] = {}

    def note(version: Version, binding: Binding) -> None:
        passes[version.direction] = Call(version.function, binding)

    with about(layer.name):
        run = Run(layer, *layer.prepare(case.inputs), Mode("loops"), note)
    upstream = upstream_of(case, run)
    gradients = run.backward(*upstream) if upstream and layer.backward_loops else ()
    like = present(run.slots.inputs, run.inputs) | present(run.slots.outputs, run.outputs)
    like |= present(run.slots.grad_outputs, run.outputs if upstream else ())
    like |= present(run.slots.grad_inputs, gradients) | run.results
    return Calls(passes, like, bool(upstream))


def upstream_of(case: Case, run: Run) -> tuple[Array | None, ...]:
    """The arguments of backward, or () if the case has no backward pass."""
    if not run.differentiable or not case.grad_outputs:
        return ()
    return (*case.grad_outputs, *[None] * (len(run.outputs) - len(case.grad_outputs)))
