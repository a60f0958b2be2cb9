"""A Python backend in a child process, where a crash, an exit or a hang costs one case."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from refimpl.core import Array, Case, DefinitionError, Layer, RefimplError, Shape
from refimpl.core.arrays.strides import strides_of, with_strides
from refimpl.core.usercode import explain_error
from refimpl.frameworks.base import Arrays, Results
from refimpl.supervisor import NoAnswerError, Patience, Supervisor

from .dtypes import precision_name
from .judging.contract import Breach, call
from .judging.conventions import written_out
from .loading import Loader, Typed, file_of, is_library, opened

_LEAST_TO_LOAD = 60  # seconds, or ten times those of a case: an import may compile kernels
_MOST_BLIND_RESTARTS = 3  # after errors, while no case has been answered


@contextmanager
def opened_for_a_command(loader: Loader, timeout: float, in_process: bool) -> Iterator[Typed]:
    """A library is always in a child process, and Python unless `in_process` is asked for."""
    name = loader.name
    if in_process and not is_library(name):
        yield Typed(name, loader.backend())
        return
    with (opened if is_library(name) else IsolatedBackend)(name, timeout) as backend:
        yield Typed(name, backend)


class IsolatedBackend(AbstractContextManager["IsolatedBackend"]):
    """The backend that a command calls `name`. Only the child loads it, and after an accident a
    new child loads it anew, so that it may use CUDA and threads, which would not survive a fork."""

    def __init__(self, name: str, timeout: float) -> None:
        self.name, self._patience, self._child = name, Patience(timeout), Supervisor()
        self._last_answered: _Request | None = None
        self._is_warm, self._blind_restarts = False, 0
        self.conventions, self.precision = self._load()

    def __call__(self, layer: Layer, inputs: Arrays, grad_outputs: Arrays) -> Results:
        request = _Request.of(layer, inputs, grad_outputs)
        if self._child.pid is None:
            self._load()
        try:
            results = self._ask(request, layer.name)
        except Breach as breach:
            if breach.symptom.kind == "raised":
                self._replace_if_spoiled()
            raise
        self._last_answered, self._is_warm = request, True
        return results

    def __exit__(self, *exception: object) -> None:
        self._child.close()

    def _load(self) -> tuple[tuple[str, ...], str]:
        self._is_warm = False
        seconds = max(_LEAST_TO_LOAD, 10 * self._patience.timeout)
        try:
            return self._child.call(_load, self.name, seconds=seconds)
        except RefimplError as error:
            self._child.close()
            if isinstance(error, NoAnswerError):
                raise DefinitionError(f"{self.name} {error} as it was loaded.") from error
            raise

    def _ask(self, request: "_Request", task: str) -> Results:
        # A first call may import or compile, so only a later one can be held to less time.
        with self._patience.waiting(task, warm=self._is_warm) as seconds:
            results = self._child.call(_answer, self.name, request, seconds=seconds)
        if isinstance(results, str):
            raise NotImplementedError(results)
        return results

    def _replace_if_spoiled(self) -> None:
        """After an illegal access CUDA raises on every call. An old case that fails shows that."""
        try:
            if self._last_answered:
                self._ask(self._last_answered, "")
            elif self._blind_restarts < _MOST_BLIND_RESTARTS:
                self._blind_restarts += 1
                self._child.close()
        except (RefimplError, NotImplementedError):
            self._child.close()


@dataclass(frozen=True)
class _Request:
    """A case, in a form that pickle keeps: it would lose strides, and a class from a file."""

    layer: str  # as a command names it
    options: dict[str, Any]
    groups: list[list[tuple[Array, Shape] | None]]

    @classmethod
    def of(cls, layer: Layer, *groups: Arrays) -> "_Request":
        file = file_of(type(layer))
        packed = [[a if a is None else (a, strides_of(a)) for a in group] for group in groups]
        return cls(f"{file}:{layer.name}" if file else layer.name, layer.options, packed)

    def case(self, find: Callable[[str], type[Layer]]) -> Case:
        inputs, upstream = (tuple(a and with_strides(*a) for a in group) for group in self.groups)
        return Case(find(self.layer)(**self.options), inputs, upstream)


# The rest runs in the child.


@cache
def _loaded(name: str) -> tuple[Any, Callable[[str], type[Layer]]]:
    loader = Loader(name)
    return loader.backend(), cache(lambda typed: loader.layers([typed])[0])


def _load(name: str) -> tuple[tuple[str, ...], str]:
    """The conventions and the precision that the backend declares."""
    try:
        backend, _ = _loaded(name)
    except Exception as error:
        message = explain_error(error) or f"{name} cannot be loaded: {error!r}"
        raise DefinitionError(message) from error
    conventions, precision = (getattr(backend, a, None) for a in ("conventions", "precision"))
    return written_out(conventions), precision_name(precision)


def _answer(name: str, request: _Request) -> Results | str:
    """The results, or why the backend lacks this case."""
    backend, find = _loaded(name)
    case = request.case(find)
    try:
        answered = call(backend, case, case.grad_outputs)
    except NotImplementedError as refusal:
        return str(refusal)
    return answered.outputs, answered.grad_inputs or None
