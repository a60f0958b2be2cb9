"""One recorded run of a case's loops. Rewritten functions report to it as they go."""

import builtins
import math
import sys
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from refimpl.core import Array, DefinitionError, Direction
from refimpl.core.definition.functions import Function, OptionValues
from refimpl.core.usercode import explain_error

from .calls import Calls
from .cloning import Cloner
from .nodes import NUMBERS, Cell, Line, Node, Operation, Store
from .recording import Recorded, apply, apply_ufunc, is_traced, plain
from .rewriting import RECORDER, rewritten
from .tape import Tape

_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy"}
_MAKERS = (np.zeros, np.empty, np.ones, np.full, np.zeros_like, np.empty_like, np.ones_like)
_MATH = tuple(f for f in vars(math).values() if callable(f) and f not in (math.prod, math.fsum))


class Recorder(Tape):
    """Runs passes, and keeps `stores`: the cells of each array, with all that led to them."""

    def __init__(self, calls: Calls, most_visits: int, only: tuple[str, int] | None = None) -> None:
        super().__init__(most_visits, only)
        self.stores: dict[str, Store] = {}
        self._calls = calls
        self._arrays: dict[str, Any] = {}
        self._taken = False
        self._resolved: dict[Any, Any] = {
            **{f: partial(self._math, f) for f in _MATH},
            **{f: partial(self._scratch, f) for f in _MAKERS},
            **{f: partial(apply, f, f.__name__) for f in (int, round)},
            **dict.fromkeys((float, np.float64), self._float),
            math.fsum: self._fsum,
        }

    def run(self, direction: Direction) -> list[Cell]:
        """Record a pass, and return its writes in order."""
        self.writes = []
        for label, array in self._arrays.items():
            if isinstance(array, np.ndarray):  # what forward left, if it was not recorded
                self._arrays[label] = self._wrap(label, array)
        arguments = self._calls.arguments(direction, self._arrays, self._wrap)
        arguments = {name: self.label_float(value, name) for name, value in arguments.items()}
        for slot in self._calls.like:
            if self._only and arguments.get(slot.flag) is True:  # spare the other gradients
                arguments[slot.flag] = slot.label == self._only[0]
        try:
            with np.errstate(all="ignore"):
                self.resolve(self._calls.passes[direction].function)(**arguments)
        except (TypeError, AttributeError) as error:
            plain_run = Recorder(self._calls, 0)
            for each in self._calls.passes:
                plain_run.run_plainly(each)  # if the fault is in the loops, it shows here
            raise DefinitionError(
                "its loops run, but cannot be traced. Keep to cells, operators and functions of "
                f"numbers. {explain_error(error) or error}"
            ) from error
        return self.writes

    def run_plainly(self, direction: Direction) -> None:
        """Run a pass for its results alone, at the loops' own speed."""
        arguments = self._calls.arguments(direction, self._arrays, lambda _, array: array)
        with np.errstate(all="ignore"):
            self._calls.passes[direction].function(**arguments)

    def _wrap(self, label: str, array: Array) -> Any:
        slot = self._calls.slots.get(label)
        if slot and self._calls.like[slot].size == array.size:
            store = self.stores[label] = Store(
                label, self._calls.like[slot].shape, array.ravel(), slot
            )
        elif array.dtype.kind == "f":  # a table of the plan, or a gradient that nobody gets
            store = Store(label, array.shape, array.ravel(), None)
        else:
            return array
        return Recorded(self, store, np.arange(array.size).reshape(array.shape))

    # What rewritten functions call.

    def assign(self, value: Any, name: str, line: Line) -> Any:
        if type(value) is int and not self.notes.pending:
            return value
        if isinstance(value, Node | float) or (self.notes.pending and isinstance(value, NUMBERS)):
            return self.local(self.notes.lift(value), name, line, self.conditions())
        if isinstance(value, Recorded) and not value.store.label:
            value.store.label = name
        return value

    def choose(self, value: Any, name: str, line: Line) -> Any:
        """An assignment that a test decides, where even a whole number has a story."""
        if self._guards[-1] and isinstance(value, NUMBERS):
            value = self.notes.lift(value)
        return self.assign(value, name, line)

    def keep(self, value: Any, name: str) -> Any:
        if len(self._guards[-1]) > len(self._guards[-2]) and isinstance(value, (Node, *NUMBERS)):
            return self.local(self.notes.lift(value), name, None, self._guards[-1])
        return value

    def give(self, value: Any, line: Line) -> Any:
        if isinstance(value, Node | float):
            return self.local(self.notes.lift(value), "", line, self.conditions())
        return value

    def label(self, value: Any, name: str) -> Any:
        return self.notes.lift(value, name) if isinstance(value, NUMBERS) else value

    def label_float(self, value: Any, name: str) -> Any:
        if isinstance(value, OptionValues):
            return tuple(map(self.label_float, value, value.names))
        return self.notes.lift(value, name) if isinstance(value, float) else value

    def branch(self, test: Any) -> "Recorder":
        self._taken = bool(test)
        self._guards.append(self.conditions())
        return self

    def __enter__(self) -> bool:
        return self._taken

    def __exit__(self, *error: object) -> None:
        self._guards.pop()

    def resolve(self, function: Any) -> Any:
        """What to call in place of `function`."""
        if isinstance(function, MethodType) and isinstance(function.__func__, FunctionType):
            return MethodType(self.resolve(function.__func__), function.__self__)
        if not getattr(function, "__hash__", None):
            return function
        if function not in self._resolved:
            self._resolved[function] = self._substitute(function)
        return self._resolved[function]

    def _substitute(self, function: Any) -> Any:
        name = getattr(function, "__name__", "f")
        package = (getattr(function, "__module__", None) or "").partition(".")[0]
        if isinstance(function, FunctionType) and package not in _LIBRARIES:
            if RECORDER in function.__globals__:  # defined inside a rewritten one
                return function
            # Without its source there are no names of locals, but the arithmetic is still seen.
            return rewritten(function, self) or Cloner(self._resolved)(function)
        if function is vars(builtins).get(name) or isinstance(function, type):
            return function

        def call(*arguments: Any, **options: Any) -> Any:
            if isinstance(function, np.ufunc) and any(map(is_traced, arguments)):
                return apply_ufunc(function, "__call__", *arguments, **options)
            numbers = all(isinstance(each, (Node, *NUMBERS)) for each in arguments)
            if numbers and arguments and not hasattr(function, "__self__") and name != "where":
                return apply(partial(function, **options), name, *arguments)
            return function(*arguments, **options)

        return call

    def _math(self, function: Function, *arguments: Any) -> Any:
        return apply(function, function.__name__, *map(self.notes.lift, arguments))

    def _float(self, value: Any) -> Any:
        number = value.item() if isinstance(value, Recorded | np.ndarray) else value
        return number if isinstance(number, Node) else float(number)

    def _fsum(self, terms: Any) -> Node:
        nodes = tuple(map(self.notes.lift, terms))
        return Operation(self.notes, math.fsum(nodes), nodes, "fsum", any(n.varies for n in nodes))

    def _scratch(self, make: Function, *arguments: Any, **options: Any) -> Recorded:
        array = make(*map(plain, arguments), **options)
        store = Store("", array.shape, array.ravel(), None)
        return Recorded(self, store, np.arange(array.size).reshape(array.shape))
