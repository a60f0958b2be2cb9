"""A shared library as a backend for `refimpl.conform`, kept at arm's length in a child process."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from refimpl.core import Array, Layer, Size, pair, slots_of
from refimpl.core.arrays import widest
from refimpl.core.definition.options import as_text, options_of
from refimpl.core.definition.slots import present
from refimpl.supervisor import NoAnswerError, Patience, Supervisor

from . import abi
from .abi import LibraryError
from .child import Request, Results, answer, load


class LibraryBackend(AbstractContextManager["LibraryBackend"]):
    """Calls the library for each case. A crash or a hang is a `LibraryError` for that case alone.

    A case may take `timeout` seconds, and less once another of its layer has hung.
    """

    def __init__(self, path: str | os.PathLike[str], timeout: float = 10.0) -> None:
        self.path, self.timeout, self._patience = abi.locate(path), timeout, Patience(timeout)
        self._lock, self._child = threading.Lock(), Supervisor()
        self._load()  # so that a library which cannot be loaded is refused here, once

    def __call__(
        self, layer: Layer, inputs: Sequence[Array | None], grad_outputs: Sequence[Array]
    ) -> Results:
        request = _request(layer, inputs, grad_outputs)
        with self._lock:
            if self._child.pid is None:
                self._load()
            with self._blaming("on this case"), self._patience.waiting(layer.name) as seconds:
                outputs, gradients = self._child.call(answer, self.path, request, seconds=seconds)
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
            raise LibraryError(f"{os.path.basename(self.path)} {error} {when}.") from error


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
