"""LibProcess: a shared library as a `Layer`."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np

from refimpl.core import Array, Layer, OptionError, Plan, Slots, option, slots_of
from refimpl.core.arrays import DType, is_float, widest
from refimpl.core.definition.slots import in_order

from . import abi
from .library import Interface, LibraryLayer


class LibProcess(Layer):
    """A layer whose computation lives in a shared library that follows refimpl.h.

    The library runs inside this process, with all its rights. So this layer is not in `LAYERS`,
    where a case file or a request could name it.
    """

    path: str | os.PathLike[str] = option("the shared library")
    config: str = option("text for the library's refimpl_create", default="")

    _general: ClassVar[Any] = None  # of a class that `_specialise` made, the class it came from
    _library: ClassVar[LibraryLayer]  # set on each instance

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise OptionError(f"path must name a shared library, but is {self.path!r}.")
        if "\0" in self.config:
            raise OptionError("config holds a zero character, where C would take it to end.")
        path = abi.locate(self.path)
        library = LibraryLayer(abi.load(path), self.config)
        vars(self).update(path=path, _library=library)
        # Inputs, outputs and passes belong to a class, and only now are they known.
        general: Any = self._general or type(self)
        object.__setattr__(self, "__class__", _specialise(general, library.interface))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy has a state of its own in the library."""
        return self._general, tuple(self.options.values())

    def _plan(self, **given: Any) -> Plan:
        slots = self._slots(given)
        inputs = dict(zip(slots.inputs, in_order(slots.inputs, given), strict=True))
        dtype = self._dtype([array for slot, array in inputs.items() if slot.is_real])
        shown = [_blank(a, dtype) if s.is_real else _dense(a, dtype) for s, a in inputs.items()]
        planned = dict(zip(self.outputs, self._library.output_shapes(shown, dtype), strict=True))
        return Plan(
            {name: shape for name, (shape, _) in planned.items()},
            {"_planned": (slots, dtype, list(planned.values()))},
            integers=[name for name, (_, kind) in planned.items() if kind == np.int64],
        )

    def _forward(self, **given: Any) -> list[Array]:
        slots, dtype, planned = given["_planned"]
        outputs = [given["xp"].zeros(shape, kind) for shape, kind in planned]
        inputs = [_dense(array, dtype) for array in in_order(slots.inputs, given)]
        self._library.run("forward", inputs, outputs)
        return outputs

    def _backward(self, **given: Any) -> list[Array | None]:
        slots, dtype, _ = given["_planned"]
        inputs, outputs, upstream = (
            [_dense(array, dtype) for array in in_order(group, given)]
            for group in (slots.inputs, slots.outputs, slots.grad_outputs)
        )
        wanted = in_order(slots.grad_inputs, given, flags=True)
        gradients = [
            given["xp"].zeros(array.shape, dtype) if want else None
            for array, want in zip(inputs, wanted, strict=True)
        ]
        self._library.run("backward", inputs, outputs, upstream, gradients)
        return gradients

    def _slots(self, given: Mapping[str, Any]) -> Slots:
        *others, last = self.declared_inputs()
        return slots_of(self, len(others) + (len(given[last.name]) if last.many else 1))

    def _dtype(self, reals: Sequence[Array | None]) -> DType:
        """That of the inputs if the library has it, and otherwise the library's widest."""
        import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)

        dtype = widest(array for array in reals if array is not None)
        supported = self._library.interface.dtypes
        return dtype if dtype.name in supported else np.dtype(supported[0])


def _blank(array: Array | None, dtype: DType) -> Array:
    """For where only the shape is read."""
    return None if array is None else np.broadcast_to(dtype.type(0), array.shape)


def _dense(array: Array | None, dtype: DType) -> Array:
    if array is None:
        return None
    array = array.astype(dtype if is_float(array.dtype) else array.dtype, order="C", copy=False)
    return array if getattr(array.flags, "aligned", True) else array.copy()


@cache
def _specialise(general: type[LibProcess], interface: Interface) -> type[LibProcess]:
    """The subclass that has a library's inputs, outputs and passes."""
    members = {
        "inputs": interface.inputs,
        "outputs": ("output", *(f"output{i}" for i in range(1, interface.outputs))),
        "plan": general._plan,
        "forward_vectorized": general._forward,
    }
    for name in interface.optional:
        function = general._forward if name == "forward_gpu" else general._backward
        members["backward_vectorized" if name == "backward" else name] = function
    same = {"__doc__": general.__doc__, "__module__": general.__module__, "_general": general}
    return type(general.__name__, (general,), members | same)
