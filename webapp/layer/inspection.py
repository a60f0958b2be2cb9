"""The numbers behind a layer's page: both passes of its case."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from refimpl import Case, Run
from refimpl.core import Array, NoGradientError
from refimpl.core.errors import GradientShapeError

from .arrays import Shown, gaps_between, given_arrays, gradient_of, largest, result
from .cases import prepare
from .settings import Settings

T = TypeVar("T")

SMALL, LARGE = 1_200, 60_000  # elements in all the arrays of a page
TRACE = "trace"
_BYTES_A_STEP = 1_000


@dataclass(frozen=True, eq=False)
class Inspection:
    settings: Settings
    case: Case  # with the right layer
    run: Run  # with the planted fault, if there is one
    gradients: tuple[Array | None, ...]
    no_gradient: str  # why there are none
    differentiable: bool  # whether there should be: backward may have got their shapes wrong
    arrays: tuple[Shown, ...]
    input: str
    operations: int
    notes: tuple[str, ...]
    _kept: dict[Hashable, Any] = field(default_factory=dict)
    _locks: dict[Hashable, threading.Lock] = field(default_factory=dict)

    def group(self, name: str) -> list[Shown]:
        return [each for each in self.arrays if each.group == name]

    @property
    def elements(self) -> int:
        return sum(each.array.size for each in self.arrays)

    @property
    def size(self) -> int:
        """About how many bytes it takes, with the maps of its check, and its trace."""
        trace = self._kept.get(TRACE)
        steps = trace.steps if trace and trace.trace else 0
        return 4 * sum(each.array.nbytes for each in self.arrays) + _BYTES_A_STEP * steps

    def has(self, key: Hashable) -> bool:
        return key in self._kept

    def once(self, key: Hashable, work: Callable[["Inspection"], T]) -> T:
        """What `work` gives. A class that follows one link shares the result, and the wait."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._kept:
                self._kept[key] = work(self)
        kept: T = self._kept[key]
        return kept


def inspect(settings: Settings) -> Inspection:
    prepared = prepare(settings)
    case = prepared.case
    layer = settings.fault.plant(case.layer) if settings.fault else case.layer
    run = layer.forward(*case.inputs, backend=settings.backend)
    gradients: tuple[Array | None, ...] = ()
    no_gradient, differentiable = "", True
    try:
        gradients = run.backward(*case.grad_outputs)
    except (NoGradientError, GradientShapeError) as error:
        no_gradient, differentiable = str(error), isinstance(error, GradientShapeError)

    arrays = given_arrays(layer, run.inputs, case.grad_outputs)
    inputs = [each for each in arrays if each.group == "input"]
    arrays += [
        result(f"output.{i}", name, array, inputs)
        for i, (name, array) in enumerate(zip(layer.outputs, run.outputs, strict=True))
    ]
    for name, array in run.saved.items():
        renewed = any(name == each.name for each in inputs)
        arrays.append(result(f"saved.{name}", "new_" * renewed + name, array, inputs))
    arrays += [
        gradient_of(each, gradients[each.position])
        for each in inputs
        if gradients and gradients[each.position] is not None
    ]
    return Inspection(
        settings, case, run, gradients, no_gradient, differentiable,
        tuple(arrays), prepared.input, prepared.operations, prepared.notes,
    )  # fmt: skip


def quickest_backend(found: Inspection) -> str:
    """Finite differences take many passes, so NumPy stands in for a backend that equals it."""
    return found.once("quickest backend", _quickest_backend)


def _quickest_backend(found: Inspection) -> str:
    run, asked = found.run, found.settings.backend
    if asked == "numpy" or found.no_gradient:
        return asked
    fast = run.layer.forward(*run.inputs, backend="numpy")
    if (run.backend, run.backward_backend) == (fast.backend, fast.backward_backend):
        return asked
    try:
        theirs = (*fast.outputs, *fast.backward(*found.case.grad_outputs))
    except GradientShapeError:
        return asked
    return "numpy" if all(map(_same, (*run.outputs, *found.gradients), theirs)) else asked


def _same(a: Array | None, b: Array | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.shape == b.shape and bool((gaps_between(a, b) <= 1e-12 * largest(b)).all())
