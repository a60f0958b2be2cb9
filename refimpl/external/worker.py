"""The child process of `LibraryBackend`. It answers pickled questions until its input ends."""

import contextlib
import ctypes
import faulthandler
import math
import os
import pickle
import signal
import sys
from dataclasses import dataclass
from typing import BinaryIO, NoReturn, TextIO, TypeAlias

import numpy as np

from refimpl.core import Array, RefimplError, Shape
from refimpl.core.arrays import DType

from . import abi
from .abi import LibraryError, UnsupportedError
from .library import LibraryLayer

Results: TypeAlias = tuple[tuple[Array, ...], tuple[Array | None, ...] | None]

START = b"start"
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


@dataclass(frozen=True)
class Ended:
    status: int  # an exit status, or minus a signal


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


def run_case(layer: LibraryLayer, request: Request) -> Results:
    interface, fences = layer.interface, Fences()
    if request.dtype.name not in interface.dtypes:
        raise UnsupportedError(f"the library computes only in {', '.join(interface.dtypes)}.")
    _check_inputs(layer, request)
    absent = [None] * (len(interface.inputs) - len(request.inputs))
    inputs = [fences.copy(f"inputs[{i}]", each) for i, each in enumerate(request.inputs)] + absent
    planned = layer.output_shapes(inputs, request.dtype)
    outputs = tuple(fences.zeros(f"outputs[{i}]", *each) for i, each in enumerate(planned))
    layer.forward(inputs, outputs)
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
        layer.backward(inputs, kept, upstream, [*gradients, *absent])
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


def answer(library: ctypes.CDLL, request: Request) -> Results:
    layer = LibraryLayer(library, request.config)
    try:
        return run_case(layer, request)
    finally:
        layer.destroy()


def serve() -> None:
    """Wait to be told to start, and then answer questions until the library ends the process.

    Starting Python anew after each crash would be slow. So on Linux the answering is left to a
    fork, and this process stays behind to report its end and to start the next.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    with (
        contextlib.suppress(EOFError, BrokenPipeError),  # the parent has gone
        open(os.dup(0), "rb") as questions,
        open(os.dup(1), "wb") as answers,
        open(os.devnull, "r+") as nowhere,
    ):
        os.dup2(nowhere.fileno(), 0)
        os.dup2(2, 1)  # what the library prints must not land among the answers
        while True:
            if pickle.load(questions)[0] != START:
                continue  # it was meant for a fork that has ended
            if sys.platform != "linux" or (fork := os.fork()) == 0:
                _answer_questions(questions, answers, nowhere)
            status = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
            if status == -signal.SIGKILL:  # perhaps in the middle of an answer
                signal.raise_signal(signal.SIGKILL)
            _send(Ended(status), answers)


def _answer_questions(questions: BinaryIO, answers: BinaryIO, nowhere: TextIO) -> NoReturn:
    """The first is the library's path, and the rest are requests."""
    _send(os.getpid(), answers)
    while True:
        question, seconds = pickle.load(questions)
        # If the parent is killed during a hang, nobody else would end this process.
        faulthandler.dump_traceback_later(min(2 * seconds + 5, 1e6), exit=True, file=nowhere)
        reply: object = None
        try:
            if isinstance(question, str):
                library = abi.load(question)
            else:
                reply = answer(library, question)
        except RefimplError as error:
            reply = error
        faulthandler.cancel_dump_traceback_later()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)  # or C would keep its printing until the kill
        _send(reply, answers)


def _send(reply: object, answers: BinaryIO) -> None:
    pickle.dump(reply, answers)
    answers.flush()
