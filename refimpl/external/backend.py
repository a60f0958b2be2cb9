"""A shared library as a backend for `refimpl.conform`, kept at arm's length in a child process."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from refimpl.core import Array, Layer, OptionError, Size, pair, slots_of
from refimpl.core.arrays import widest
from refimpl.core.definition.options import as_text, options_of

from . import abi
from .abi import LibraryError
from .worker import START, Ended, Request, Results

_STARTUP_SECONDS = 60  # for Python to start on a busy machine, which is not the library's doing


class LibraryBackend:
    """Calls the library for each case. A crash or a hang is a `LibraryError` for that case alone.

    A case may take `timeout` seconds. Once one has hung, the others get a tenth of that, or ten
    times the slowest answer so far if that is more, so that a run over many hangs still ends.
    """

    def __init__(self, path: str | os.PathLike[str], timeout: float = 10.0) -> None:
        if not 0 < timeout <= threading.TIMEOUT_MAX:
            raise OptionError(f"timeout must be a positive number of seconds, but is {timeout}.")
        self.path, self.timeout = abi.locate(path), timeout
        self._slowest, self._has_hung = 0.0, False
        self._lock = threading.Lock()
        self._child: Any = None
        self._worker: int | None = None  # the pid that holds the library: the child, or its fork
        self._start()  # so that a library which cannot be loaded is refused here, once

    def __call__(
        self, layer: Layer, inputs: Sequence[Array | None], grad_outputs: Sequence[Array]
    ) -> Results:
        request = _request(layer, inputs, grad_outputs)
        with self._lock:
            if self._worker is None:
                self._start()
            patience = max(self.timeout / (10 if self._has_hung else 1), 10 * self._slowest)
            began = time.monotonic()
            outputs, gradients = self._ask(request, min(patience, self.timeout), "on this case")
            self._slowest = max(self._slowest, time.monotonic() - began)
        return outputs, None if gradients is None else gradients[: len(inputs)]

    def close(self) -> None:
        """End the child process. A later call would start another."""
        if self._child is not None:
            self._kill()
            with contextlib.suppress(BrokenPipeError), self._child:  # closes its pipes, and waits
                self._child = self._worker = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"LibraryBackend({self.path!r})"

    def _start(self) -> None:
        self._child = self._child or subprocess.Popen(
            [sys.executable, "-P", "-c", "from refimpl.external.worker import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        try:
            self._worker = self._ask(START, _STARTUP_SECONDS, "before it was loaded")
            self._ask(self.path, self.timeout, "as it was loaded")
        except LibraryError:
            self.close()
            raise

    def _kill(self) -> None:
        """A child whose fork is killed ends too."""
        if self._worker is None or self._child.poll() is not None:
            self._child.kill()
        else:
            with contextlib.suppress(OSError):  # it has just ended
                os.kill(self._worker, getattr(signal, "SIGKILL", signal.SIGTERM))

    def _ask(self, question: object, seconds: float, when: str) -> Any:
        """The worker's answer. Killing it when time is up also ends the wait for one."""
        child, expired = self._child, threading.Event()

        def expire() -> None:
            expired.set()
            self._kill()

        timer = threading.Timer(seconds, expire)
        timer.start()
        answer, heard = None, False
        try:
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                pickle.dump((question, seconds), child.stdin)
                child.stdin.flush()
                answer, heard = pickle.load(child.stdout), True
        finally:
            timer.cancel()
            timer.join()
            if expired.is_set() or not heard:  # after Ctrl-C too, or a late answer would mislead
                self.close()
        if not heard:
            answer = Ended(child.returncode)
        if isinstance(answer, Ended):
            self._worker = None
            self._has_hung |= expired.is_set()
            hung = f"hung (no answer in {seconds:.3g} s)"
            what = hung if expired.is_set() else _ending(answer.status)
            raise LibraryError(f"{os.path.basename(self.path)} {what} {when}.")
        if isinstance(answer, Exception):
            raise answer
        return answer


def config_of(layer: Layer) -> str:
    """The layer's name, then every option as name=value. A size is always height,width."""
    words = [layer.name]
    for name, option in options_of(type(layer)).items():
        value = getattr(layer, name)
        if value is not None and option.hint in (Size, Size | None):
            value = pair(value)
        values = np.ravel(value).tolist() if isinstance(value, tuple) else [value]
        words.append(f"{name}={','.join(map(as_text, values))}")
    return " ".join(words)


def _request(
    layer: Layer, inputs: Sequence[Array | None], grad_outputs: Sequence[Array]
) -> Request:
    declared = layer.declared_inputs()
    arrays: list[Array] = [*layer.prepare(inputs)[0], *[None] * (len(declared) - len(inputs))]
    kinds = [
        None if array is None else each.kind
        for array, each in zip(arrays, slots_of(layer, len(arrays)).inputs, strict=True)
    ]
    real = [kind in ("float", "statistic") for kind in kinds]
    dtype = widest(array for array, keep in zip(arrays, real, strict=True) if keep)
    return Request(
        config_of(layer),
        dtype,
        [np.asarray(a, dtype) if keep else a for a, keep in zip(arrays, real, strict=True)],
        [np.asarray(each, dtype) for each in grad_outputs or ()],
        [np.shape(a) if kind == "float" else None for a, kind in zip(arrays, kinds, strict=True)],
    )


def _ending(status: int) -> str:
    if status < 0:
        return f"crashed ({signal.strsignal(-status)})"
    return f"ended its process (exit status {status})"
