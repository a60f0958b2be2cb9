"""One call of a layer, bound to the names by which its functions ask for things."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from ..arrays import Array, DType, Shape, convert, is_float
from ..definition.base import Definition, all_slots
from ..definition.functions import Function, arguments, parameters, takes_all
from ..definition.plan import Plan
from ..definition.slots import Slot, by_parameter, present


class Binding:
    """`arrays` has what is known of the call so far, and `constants` every other name on offer."""

    def __init__(self, layer: Definition, inputs: Sequence[Array | None], plan: Plan) -> None:
        self.plan, self.slots = plan, all_slots(layer, len(inputs))
        self.arrays: dict[Slot, Array] = dict(zip_longest(self.slots.inputs, inputs))
        self.constants: dict[str, object] = {"self": layer, **layer.options, **plan.constants}
        if (last := layer.declared_inputs()[-1]).many and len(inputs) < len(layer.inputs):
            self.constants |= {last.name: (), f"d{last.name}": (), f"need_d{last.name}": False}

    @property
    def shapes(self) -> dict[Slot, Shape]:
        """Of the inputs that are there, their gradients, and the results that the plan lists."""
        slots, results = self.slots, self.slots.results("forward")
        shapes = present(results, [self.plan.shapes.get(slot.parameter) for slot in results])
        for slot, gradient in zip(slots.inputs, slots.grad_inputs, strict=True):
            if self.arrays[slot] is not None:
                shapes[slot] = shapes[gradient] = self.arrays[slot].shape
        return shapes

    def extended(self, arrays: Mapping[Slot, Array], **constants: object) -> "Binding":
        """A copy that has these too, in place of any that it had."""
        copy = object.__new__(Binding)
        copy.plan, copy.slots = self.plan, self.slots
        copy.arrays, copy.constants = {**self.arrays, **arrays}, self.constants | constants
        return copy

    def wanting(self, wanted: Sequence[bool]) -> "Binding":
        """A copy that tells which gradients are wanted, as `need_dx` and its kin."""
        slots = self.slots.grad_inputs
        flags = by_parameter(dict(zip_longest(slots, wanted, fillvalue=False)))  # type: ignore[arg-type]
        return self.extended({}, **{slot.flag: flags[slot.parameter] for slot in slots})

    def arguments(self, function: Function) -> dict[str, Any]:
        """What `function` asks for. A constant hides an array of the same name."""
        return arguments(function, by_parameter(self.arrays) | self.constants)

    def read_by(self, function: Function) -> dict[Slot, Array]:
        """The arrays that `function` is given."""
        names = None if takes_all(function) else parameters(function)
        return {
            slot: array
            for slot, array in self.arrays.items()
            if array is not None and slot.parameter not in self.constants
            if names is None or slot.parameter in names
        }

    def converted(self, function: Function, dtype: DType, order: Any, gpu: bool) -> "Binding":
        """A copy whose arrays are as `function` needs them, and read-only."""
        arrays = {}
        for slot, array in self.read_by(function).items():
            array = convert(array, dtype if is_float(array.dtype) else None, gpu)
            if not gpu:
                array = np.asarray(array, order=order).view()
                array.setflags(write=False)
            arrays[slot] = array
        return self.extended(arrays)

    def view_of(self, slot: Slot) -> Any:
        """The shape in which the loops see an array, or None if that is its own."""
        views = self.plan.views
        view: Any = views.get(slot.parameter)
        if view is None and slot.direction == "backward":
            view = views.get(slot.declared)
        return view if view is None or slot.part is None else view[slot.part]
