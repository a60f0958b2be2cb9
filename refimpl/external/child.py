"""What `LibraryBackend` runs in its child process: one case, on arrays with margins."""

import ctypes
import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from refimpl.core import Array, Shape
from refimpl.core.arrays import DType

from . import abi
from .abi import LibraryError, UnsupportedError
from .library import LibraryLayer

Results: TypeAlias = tuple[tuple[Array, ...], tuple[Array | None, ...] | None]

_libraries: dict[str, ctypes.CDLL] = {}  # by path
_MARGIN = 4096  # bytes on each side of an array, in which a stray write shows
# As floats of any width these are NaN, so a stray read shows too. They differ, or a loop that runs
# one step too far could copy one margin into another unseen.
_AROUND_INPUTS, _AROUND_RESULTS = 0xFFFF, 0xFFF5


@dataclass(frozen=True)
class Request:
    config: str
    dtype: DType
    inputs: list[Array | None]
    grad_outputs: list[Array]  # none if only forward is wanted
    gradient_shapes: list[Shape | None]  # None for an input that has no gradient


class Fences:
    """Arrays with margins, so that a stray write fails its own case and not some later one."""

    def __init__(self) -> None:
        self._margins: list[tuple[str, Array, Array, int]] = []
        self._read_only: list[tuple[str, Array, bytes]] = []

    def zeros(self, name: str, shape: Shape, dtype: DType, fill: int = _AROUND_RESULTS) -> Array:
        size = math.prod(shape) * dtype.itemsize
        try:
            memory = np.zeros(size + 2 * _MARGIN, np.uint8)
        except (MemoryError, ValueError) as error:
            raise LibraryError(
                f"{name} was given the shape {shape}, which is too large."
            ) from error
        before, inside, after = np.split(memory, [_MARGIN, _MARGIN + size])
        before, after = before.view(np.uint16), after.view(np.uint16)
        before[:] = after[:] = fill
        self._margins.append((name, before, after, fill))
        return inside.view(dtype).reshape(shape)

    def copy(self, name: str, array: Array | None) -> Array | None:
        """A dense copy, which the library may only read."""
        if array is None:
            return None
        fenced = self.zeros(name, array.shape, array.dtype, _AROUND_INPUTS)
        fenced[...] = array
        self._read_only.append((name, fenced, fenced.tobytes()))
        return fenced

    def check(self, function: str) -> None:
        for name, before, after, fill in self._margins:
            for where, margin in (("before the start", before), ("past the end", after)):
                if (margin != fill).any():
                    raise LibraryError(f"{function} wrote {where} of {name}.")
        for name, array, original in self._read_only:
            if array.tobytes() != original:
                raise LibraryError(f"{function} changed {name}, which it may only read.")


def _run_case(layer: LibraryLayer, request: Request) -> Results:
    interface, fences = layer.interface, Fences()
    if request.dtype.name not in interface.dtypes:
        raise UnsupportedError(f"the library computes only in {', '.join(interface.dtypes)}.")
    _check_inputs(layer, request)
    absent = [None] * (len(interface.inputs) - len(request.inputs))
    inputs = [fences.copy(f"inputs[{i}]", each) for i, each in enumerate(request.inputs)] + absent
    planned = layer.output_shapes(inputs, request.dtype)
    outputs = tuple(fences.zeros(f"outputs[{i}]", *each) for i, each in enumerate(planned))
    layer.run("forward", inputs, outputs)
    fences.check("refimpl_forward")

    # With a wrong output shape backward would misread its arrays. The shape is what to report.
    fitting = [each.shape for each in request.grad_outputs] == [each.shape for each in outputs]
    indices = any(each.dtype == np.int64 for each in outputs)
    if "backward" not in interface.optional or not fitting or indices:
        return outputs, None
    kept = [fences.copy(f"outputs[{i}]", each) for i, each in enumerate(outputs)]
    upstream = [fences.copy(f"grad_outputs[{i}]", g) for i, g in enumerate(request.grad_outputs)]
    gradients = tuple(
        None if shape is None else fences.zeros(f"grad_inputs[{i}]", shape, request.dtype)
        for i, shape in enumerate(request.gradient_shapes)
    )
    try:
        layer.run("backward", inputs, kept, upstream, [*gradients, *absent])
    except UnsupportedError:
        return outputs, None
    fences.check("refimpl_backward")
    return outputs, gradients


def _check_inputs(layer: LibraryLayer, request: Request) -> None:
    """A library that requires a bias, say, or takes none, lacks the cases that differ."""
    declared = layer.interface.inputs
    given = [array is not None for array in request.inputs] + [False] * len(declared)
    lacking = any(not (given[i] or each.optional) for i, each in enumerate(declared))
    if lacking or (any(given[len(declared) :]) and not declared[-1].many):
        raise UnsupportedError(f"the library's inputs are ({', '.join(map(str, declared))}).")


def load(path: str) -> None:
    _libraries[path] = abi.load(path)


def answer(path: str, request: Request) -> Results:
    layer = LibraryLayer(_libraries[path], request.config)
    try:
        return _run_case(layer, request)
    finally:
        layer.destroy()
