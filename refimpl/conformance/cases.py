"""What every part of the kit asks of a case."""

from collections.abc import Callable

from refimpl.core import Array, Case, Layer, Slot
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


def is_built_in(cls: type[Layer]) -> bool:
    return cls.__module__.startswith("refimpl.")


def has_gradients(case: Case) -> bool:
    """An output that holds indices leaves none."""
    indices = case.layer.prepare(case.inputs)[1].integers
    return not any(name in indices for name in case.layer.outputs)


def has_backward(case: Case) -> bool:
    """Whether the layer itself computes those gradients."""
    defined = case.layer.backward_loops or case.layer.backward_vectorized
    return bool(defined) and has_gradients(case)


def owed(case: Case) -> list[Slot]:
    """All that a whole backend gives for this case."""
    places = with_gradients(case) if has_gradients(case) else []
    return [*case.slots.outputs, *(case.slots.grad_inputs[i] for i in places)]


def map_reals(change: Callable[[Array], Array], arrays: tuple[Array, ...]) -> tuple[Array, ...]:
    """Indices, masks and None stay as they are."""
    return tuple(change(a) if a is not None and is_float(a.dtype) else a for a in arrays)
