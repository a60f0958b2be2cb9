"""What every part of the kit asks of a case."""

from collections.abc import Callable

from refimpl.core import Array, Case, Slot
from refimpl.core.arrays import is_float, widest
from refimpl.core.definition.slots import present


def real_inputs(case: Case) -> dict[Slot, Array]:
    given = present(case.slots.inputs, case.inputs)
    return {slot: array for slot, array in given.items() if slot.is_real}


def with_gradients(case: Case) -> list[int]:
    """The places of the inputs that have a gradient."""
    return [slot.position for slot in real_inputs(case) if slot.kind == "float"]


def dtype_of(case: Case) -> str:
    """The dtype that the results must have."""
    return widest(real_inputs(case).values()).name


def elements(case: Case) -> int:
    """The number of input elements, by which a case is small or large."""
    return sum(array.size for array in case.inputs if array is not None)


def has_backward(case: Case) -> bool:
    layer = case.layer
    indices = layer.prepare(case.inputs)[1].integers
    defined = layer.backward_loops or layer.backward_vectorized
    return bool(defined) and not any(name in indices for name in layer.outputs)


def owed(case: Case) -> list[Slot]:
    """All that a whole backend gives for this case."""
    places = with_gradients(case) if has_backward(case) else []
    return [*case.slots.outputs, *(case.slots.grad_inputs[i] for i in places)]


def map_reals(change: Callable[[Array], Array], arrays: tuple[Array, ...]) -> tuple[Array, ...]:
    """Indices, masks and None stay as they are."""
    return tuple(change(a) if a is not None and is_float(a.dtype) else a for a in arrays)
