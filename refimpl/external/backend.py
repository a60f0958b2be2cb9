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

from refimpl.core import Array, Layer, OptionError, Size, pair
from refimpl.core.arrays import widest
from refimpl.core.inputs import spread
from refimpl.core.options import as_text, options_of

from . import abi
from .abi import LibraryError
from .worker import Request, Results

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
        self._start()  # so that a library which cannot be loaded is refused here, once

    def __call__(
        self, layer: Layer, inputs: Sequence[Array | None], grad_outputs: Sequence[Array]
    ) -> Results:
        request = _request(layer, inputs, grad_outputs)
        with self._lock:
            if self._child is None:
                self._start()
            patience = (
                max(self.timeout / 10, 10 * self._slowest) if self._has_hung else self.timeout
            )
            began = time.monotonic()
            outputs, gradients = self._ask(request, min(patience, self.timeout), "on this case")
            self._slowest = max(self._slowest, time.monotonic() - began)
        return outputs, None if gradients is None else gradients[: len(inputs)]

    def close(self) -> None:
        """End the child process. A later call would start another."""
        child, self._child = self._child, None
        if child is not None:
            child.kill()
            with contextlib.suppress(BrokenPipeError), child:  # closes its pipes, and waits
                pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"LibraryBackend({self.path!r})"

    def _start(self) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", "from refimpl.external.worker import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        try:
            self._ask(None, _STARTUP_SECONDS, "before it was loaded")
            self._ask(self.path, self.timeout, "as it was loaded")
        except LibraryError:
            self.close()
            raise

    def _ask(self, question: object, seconds: float, when: str) -> Any:
        """The child's answer. Killing it when time is up also ends a blocked read or write."""
        child, expired = self._child, threading.Event()

        def expire() -> None:
            expired.set()
            child.kill()

        timer = threading.Timer(seconds, expire)
        timer.start()
        try:
            pickle.dump((question, seconds), child.stdin)
            child.stdin.flush()
            answer = pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            status = child.wait()
            self.close()
            self._has_hung |= expired.is_set()
            what = f"hung (no answer in {seconds:.3g} s)" if expired.is_set() else _ending(status)
            raise LibraryError(f"{os.path.basename(self.path)} {what} {when}.") from None
        except BaseException:  # interrupted, so its answer would be taken for the next one
            self.close()
            raise
        finally:
            timer.cancel()
        if expired.is_set():  # it answered at the last moment
            self.close()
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
        for array, (_, each) in zip(arrays, spread(declared, len(arrays)), strict=True)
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
