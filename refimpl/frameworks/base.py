"""The interface of a framework. By itself, it is that of NumPy, which has no autograd."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from refimpl.core import Array, Gradients
from refimpl.core.arrays.strides import strides_of
from refimpl.core.definition.functions import Function

from .memory import Layout, Placed

Arrays: TypeAlias = Sequence[Array]  # with None for one that is absent
Results: TypeAlias = tuple[tuple[Array, ...], Gradients | None]  # the outputs, and the gradients
Pullback: TypeAlias = Callable[[Arrays], Gradients]


@dataclass(frozen=True)
class Framework:
    device: object = None  # where `from_numpy` puts an array
    has_layouts: ClassVar[bool] = True  # whether its arrays can be laid in watched memory

    def from_numpy(self, array: Array) -> Array:
        """With the same dtype, and the same layout as far as the framework has one."""
        return array

    def to_numpy(self, array: Array) -> Array:
        return array

    def from_placed(self, placed: Placed) -> Array:
        """With the rest of its block around it."""
        return placed.array

    def layout_of(self, array: Any) -> Layout | None:
        if type(array) is not np.ndarray or any(n % array.itemsize for n in array.strides):
            return None
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        offset = (array.ctypes.data - byte_bounds(owner)[0]) // array.itemsize
        layout = Layout(strides_of(array), offset, ("numpy", id(owner)), ("numpy", id(array)))
        return layout if layout.reach(array.shape).start >= 0 else None

    def vjp(self, f: Function, inputs: Arrays, wanted: list[int]) -> tuple[Arrays, Pullback]:
        """The outputs, and the map from their upstream gradients (None is zeros) to the inputs'.

        An input gets None if it is not `wanted`, or if autograd has nothing for it.
        """
        raise NotImplementedError

    def run(self, f: Function, inputs: Arrays, upstream: Arrays, wanted: list[int]) -> Results:
        """Both passes, in NumPy's arrays. With no upstream gradients, forward alone."""
        raise NotImplementedError


NUMPY = Framework()


def as_tuple(outputs: Any) -> tuple[Array, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)
