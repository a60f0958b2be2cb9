"""One layer that a library has created, and the calls that refimpl.h allows on it."""

import ctypes
import keyword
import re
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from refimpl.core import Array, Input, InputError, Shape
from refimpl.core.arrays import DType, is_float
from refimpl.core.arrays.device import cupy, on_gpu

from . import abi
from .abi import LibraryError, UnsupportedError, describe, pack

_INPUT = re.compile(r"\s*([A-Za-z]\w*)(?::(index|mask|statistic))?(\?|\.\.\.)?\s*")
_MOST_OUTPUTS = 1024


@dataclass(frozen=True)
class Interface:
    """What a library says about a layer."""

    inputs: tuple[Input, ...]
    outputs: int
    dtypes: tuple[str, ...]  # widest first
    optional: frozenset[str]  # those of the optional functions that it has


class LibraryLayer:
    """The library's state lives as long as this object. Arrays must be dense and row-major."""

    def __init__(self, library: ctypes.CDLL, config: str) -> None:
        self._library, self._lock = library, threading.Lock()
        self._config = config.encode()  # kept, since the library may point into it
        info = abi.LayerInfo(None, b"x...", 1, abi.FLOATS["float64"] | abi.FLOATS["float32"])
        self._call("create", self._config, info)
        self._state = ctypes.c_void_p(info.state)
        library.refimpl_destroy.restype = None
        self.destroy = weakref.finalize(self, library.refimpl_destroy, self._state)
        self.interface = _read_interface(library, info)

    def output_shapes(
        self, inputs: Sequence[Array | None], dtype: DType
    ) -> list[tuple[Shape, DType]]:
        """The shape and dtype of each output. Of the inputs, only indices show their data."""
        given = [
            describe(array)
            if array is None or array.dtype == np.int64
            else abi.tensor(array.shape, (dtype if is_float(array.dtype) else array.dtype).name)
            for array in inputs
        ]
        outputs = pack([abi.Tensor(None, abi.DTYPES[dtype.name], -1)] * self.interface.outputs)
        call = abi.Call(len(given), len(outputs), pack(given), outputs)
        self._call("output_shapes", self._state, call, InputError)
        return [_read_output(i, output, dtype) for i, output in enumerate(outputs)]

    def run(self, direction: str, *groups: Sequence[Array | None]) -> None:
        """Forward takes inputs and outputs, and backward also grad_outputs and grad_inputs.

        It fills those of the last group that are not None.
        """
        inputs, outputs = groups[:2]
        tensors = [pack([describe(array) for array in group]) for group in groups]
        call = abi.Call(len(inputs), len(outputs), *tensors)
        if direction == "backward":
            call.propagate_down = pack([each is not None for each in groups[3]], ctypes.c_uint8)
        if on_gpu(outputs[0]):
            direction, call.stream = f"{direction}_gpu", cupy().cuda.get_current_stream().ptr
        self._call(direction, self._state, call)

    def _call(
        self, name: str, first: object, details: Any, error: type[Exception] = LibraryError
    ) -> None:
        message = ctypes.create_string_buffer(abi.MESSAGE_SIZE)
        with self._lock:
            function = getattr(self._library, f"refimpl_{name}")
            status = function(first, ctypes.byref(details), message)
        if status == abi.OK:
            return
        reason = message.value.decode(errors="replace").strip().removesuffix(".")
        if status == abi.UNSUPPORTED:
            raise UnsupportedError(
                f"the library does not support this: {reason or 'no reason given'}."
            )
        raise error(f"refimpl_{name} failed: {reason or f'status {status}, with no message'}.")


def _read_interface(library: ctypes.CDLL, info: abi.LayerInfo) -> Interface:
    text = (info.inputs or b"").decode(errors="replace")
    inputs: list[Input] = []
    for word in text.split(","):
        match: Any = _INPUT.fullmatch(word)
        if not match or (inputs and inputs[-1].many):
            raise LibraryError(
                f"refimpl_create set inputs to {text!r}, but they are listed as in "
                '"x, labels:index, keep:mask, bias?", and only the last may end in "...".'
            )
        name, kind, mark = match.groups()
        if keyword.iskeyword(name) or name in ("self", "xp", "path", "config"):
            raise LibraryError(f"refimpl_create called an input {name!r}, but that name is taken.")
        inputs.append(Input(name, kind=kind or "float", optional=mark == "?", many=mark == "..."))
    if not 1 <= info.outputs <= _MOST_OUTPUTS:
        raise LibraryError(
            f"refimpl_create set outputs to {info.outputs}, but a layer has 1 to {_MOST_OUTPUTS}."
        )
    dtypes = tuple(name for name, bit in abi.FLOATS.items() if info.dtypes & bit)
    if not dtypes:
        raise LibraryError(f"refimpl_create set dtypes to {info.dtypes}, which has no float type.")
    optional = frozenset(name for name in abi.OPTIONAL if hasattr(library, f"refimpl_{name}"))
    return Interface(tuple(inputs), info.outputs, dtypes, optional)


def _read_output(i: int, output: abi.Tensor, dtype: DType) -> tuple[Shape, DType]:
    shape = tuple(output.shape[: output.ndim])
    if not 0 <= output.ndim <= abi.MAX_AXES:
        problem = "no ndim" if output.ndim == -1 else f"{output.ndim} axes"
    elif min(shape, default=0) < 0:
        problem = f"the shape {shape}"
    elif output.dtype not in (abi.DTYPES[dtype.name], abi.DTYPES["int64"]):
        problem = f"the dtype {output.dtype}, which is neither that of the call nor REFIMPL_INT64"
    else:
        return shape, np.dtype(np.int64) if output.dtype == abi.DTYPES["int64"] else dtype
    raise LibraryError(f"refimpl_output_shapes gave output {i} {problem}.")
