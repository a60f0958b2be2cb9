"""LibProcess: a shared library as a `Layer`."""

import inspect
import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np

from refimpl.core import Array, Layer, OptionError, Plan, option
from refimpl.core.arrays import DType, is_float, widest
from refimpl.core.functions import Function
from refimpl.core.inputs import spread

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

    def _plan(self, given: Mapping[str, Any]) -> Plan:
        inputs = self._flat(given)
        described = spread(self.declared_inputs(), len(inputs))
        real = [each.kind in ("float", "statistic") for _, each in described]
        dtype = self._dtype([array for array, keep in zip(inputs, real, strict=True) if keep])
        shown = [
            None if array is None
            else np.broadcast_to(dtype.type(0), array.shape) if keep  # only the shape is read
            else _dense(array, dtype)
            for array, keep in zip(inputs, real, strict=True)
        ]  # fmt: skip
        planned = dict(zip(self.outputs, self._library.output_shapes(shown, dtype), strict=True))
        return Plan(
            {name: shape for name, (shape, _) in planned.items()},
            {"_planned": (dtype, list(planned.values()))},
            integers=[name for name, (_, kind) in planned.items() if kind == np.int64],
        )

    def _forward(self, given: Mapping[str, Any]) -> list[Array]:
        dtype, planned = given["_planned"]
        outputs = [given.get("xp", np).zeros(shape, kind) for shape, kind in planned]
        self._library.forward([_dense(array, dtype) for array in self._flat(given)], outputs)
        return outputs

    def _backward(self, given: Mapping[str, Any]) -> list[Array | None]:
        dtype, _ = given["_planned"]
        inputs = [_dense(array, dtype) for array in self._flat(given)]
        outputs, upstream = (
            [_dense(given[prefix + name], dtype) for name in self.outputs] for prefix in ("", "d")
        )
        gradients = [
            given.get("xp", np).zeros(array.shape, dtype) if wanted else None
            for array, wanted in zip(inputs, self._flat(given, "need_d"), strict=True)
        ]
        self._library.backward(inputs, outputs, upstream, gradients)
        return gradients

    def _flat(self, given: Mapping[str, Any], prefix: str = "") -> list[Any]:
        """One item for each input, in order."""
        declared = self.declared_inputs()
        items = [given[prefix + each.name] for each in declared]
        return [*items[:-1], *items[-1]] if declared[-1].many else items

    def _dtype(self, reals: Sequence[Array | None]) -> DType:
        """That of the inputs if the library has it, and otherwise the library's widest."""
        import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)

        dtype = widest(array for array in reals if array is not None)
        supported = self._library.interface.dtypes
        return dtype if dtype.name in supported else np.dtype(supported[0])


def _dense(array: Array | None, dtype: DType) -> Array:
    if array is None:
        return None
    array = array.astype(dtype if is_float(array.dtype) else array.dtype, order="C", copy=False)
    return array if getattr(array.flags, "aligned", True) else array.copy()


@cache
def _specialise(general: type[LibProcess], interface: Interface) -> type[LibProcess]:
    """The subclass that has a library's inputs, outputs and passes."""
    inputs = [each.name for each in interface.inputs]
    outputs = ["output"] + [f"output{i}" for i in range(1, interface.outputs)]
    forward = [*inputs, "_planned"]
    backward = [*forward, *outputs, *(f"d{name}" for name in outputs)]
    backward += [f"need_d{name}" for name in inputs]
    members = {
        "inputs": interface.inputs,
        "outputs": tuple(outputs),
        "plan": _asking(general._plan, inputs),
        "forward_vectorized": _asking(general._forward, forward),
    }
    if "backward" in interface.optional:
        members["backward_vectorized"] = _asking(general._backward, backward)
    if "forward_gpu" in interface.optional:
        members["forward_gpu"] = _asking(general._forward, [*forward, "xp"])
    if "backward_gpu" in interface.optional:
        members["backward_gpu"] = _asking(general._backward, [*backward, "xp"])
    same = {"__doc__": general.__doc__, "__module__": general.__module__, "_general": general}
    return type(general.__name__, (general,), members | same)


def _asking(method: Function, names: Sequence[str]) -> Function:
    """A function that asks for `names`, as a layer's functions do, and hands them to `method`."""

    def call(self: LibProcess, **given: object) -> object:
        return method(self, given)

    asked = dict.fromkeys(("self", *names))  # a name with two meanings is Layer's to refuse
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    vars(call)["__signature__"] = inspect.Signature([inspect.Parameter(n, kind) for n in asked])
    return call
