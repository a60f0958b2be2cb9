"""A shared library as a backend for `refimpl.conform`, kept at arm's length in a child process."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from refimpl.core import Array, Layer, OptionError, Size, pair, slots_of
from refimpl.core.arrays import widest
from refimpl.core.definition.options import as_text, options_of
from refimpl.core.definition.slots import present
from refimpl.supervisor import NoAnswerError, Supervisor

from . import abi
from .abi import LibraryError
from .child import Request, Results, answer, load


class LibraryBackend(AbstractContextManager["LibraryBackend"]):
    """Calls the library for each case. A crash or a hang is a `LibraryError` for that case alone.

    A case may take `timeout` seconds. Once one has hung, the others get a tenth of that, or ten
    times the slowest answer so far if that is more, so that a run over many hangs still ends.
    """

    def __init__(self, path: str | os.PathLike[str], timeout: float = 10.0) -> None:
        if not 0 < timeout <= threading.TIMEOUT_MAX:
            raise OptionError(f"timeout must be a positive number of seconds, but is {timeout}.")
        self.path, self.timeout = abi.locate(path), timeout
        self._slowest, self._has_hung = 0.0, False
        self._lock, self._child = threading.Lock(), Supervisor()
        self._load()  # so that a library which cannot be loaded is refused here, once

    def __call__(
        self, layer: Layer, inputs: Sequence[Array | None], grad_outputs: Sequence[Array]
    ) -> Results:
        request = _request(layer, inputs, grad_outputs)
        with self._lock:
            if self._child.pid is None:
                self._load()
            patience = max(self.timeout / (10 if self._has_hung else 1), 10 * self._slowest)
            began, seconds = time.monotonic(), min(patience, self.timeout)
            with self._blaming("on this case"):
                outputs, gradients = self._child.call(answer, self.path, request, seconds=seconds)
            self._slowest = max(self._slowest, time.monotonic() - began)
        return outputs, None if gradients is None else gradients[: len(inputs)]

    def close(self) -> None:
        """End the child process. A later call would start another."""
        self._child.close()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"LibraryBackend({self.path!r})"

    def _load(self) -> None:
        try:
            with self._blaming("before it was loaded"):
                self._child.start()
            with self._blaming("as it was loaded"):
                self._child.call(load, self.path, seconds=self.timeout)
        except LibraryError:
            self.close()
            raise

    @contextmanager
    def _blaming(self, when: str) -> Iterator[None]:
        try:
            yield
        except NoAnswerError as error:
            self._has_hung |= error.status is None
            raise LibraryError(f"{os.path.basename(self.path)} {error} {when}.") from None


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
    slots = slots_of(layer, len(arrays)).inputs
    given = present(slots, arrays)
    dtype = widest(array for slot, array in given.items() if slot.is_real)
    given |= {slot: np.asarray(array, dtype) for slot, array in given.items() if slot.is_real}
    return Request(
        config_of(layer),
        dtype,
        [given.get(slot) for slot in slots],
        [np.asarray(each, dtype) for each in grad_outputs or ()],
        [given[slot].shape if slot in given and slot.kind == "float" else None for slot in slots],
    )
