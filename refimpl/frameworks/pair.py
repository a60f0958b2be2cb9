"""A forward and a backward function, on the arrays of any one library."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from refimpl.core.arrays import as_real
from refimpl.core.definition.functions import Function

from .base import NUMPY, Arrays
from .finding import framework_of, to_numpy
from .memory import Memory, Placed, same_bits
from .program import Lay, Program, Remedy, Seen, refuse_coarse


class Pair(Program):
    """No autograd stands between them, so they may modify their arguments."""

    runs_forward = False
    remedies: Sequence[Remedy] = ("pack",)

    def __init__(
        self, forward: Function, backward: Function, inputs: Sequence[Any], names: list[str]
    ) -> None:
        self._forward, self._backward, self.names = forward, backward, names
        self._framework = framework_of(inputs)
        self._homes = [framework_of([each], self._framework) for each in inputs]  # with devices
        self.inputs = list(map(_read, inputs, names))
        self.layouts = [framework_of([each]).layout_of(each) for each in inputs]
        if not self._framework.has_layouts:
            self.layouts = ()

    def forward(self, *inputs: Any) -> Any:
        return to_numpy(self._forward(*self._send(inputs)))

    def backward(self, upstream: Any, *inputs: Any) -> Any:
        several = type(upstream) is tuple  # a Placed is a tuple too
        guarded = self._guarded(upstream if several else [upstream])
        upstream = tuple(guarded) if several else guarded[0]
        return to_numpy(self._backward(_sent(upstream, self._framework), *self._send(inputs)))

    def watch(self, memory: Memory, inputs: Callable[[], list[Any]], upstream: Lay) -> Seen:
        first, second = inputs(), inputs()
        originals = [each.array.copy() for each in first if isinstance(each, Placed)]
        _leave_behind(originals, memory.unwritten)
        result = self.forward(*first)
        outputs = _copies(result)
        placed = upstream(outputs)
        before = [each.array.copy() for each in placed]
        _leave_behind(originals, memory.unwritten)
        several = isinstance(result, tuple | list)
        gradients = _copies(self.backward(tuple(placed) if several else placed[0], *second))
        if len(gradients) != len(first):
            raise ValueError("backward must give a gradient, or None, for each input")
        seen = Seen(outputs, gradients, spilled=memory.spilled())
        seen.changes_inputs = _changed(first, originals) or _changed(second, originals)
        seen.changes_upstream = _changed(placed, before)
        return seen

    def _send(self, inputs: Sequence[Any]) -> list[Any]:
        inputs = self._guarded(inputs)
        sent = {id(each): _sent(each, home) for each, home in zip(inputs, self._homes, strict=True)}
        return [sent[id(each)] for each in inputs]


def _sent(value: Any, framework: Any) -> Any:
    if isinstance(value, Placed):
        return framework.from_placed(value)
    if isinstance(value, tuple) and (framework is not NUMPY or any(map(_is_placed, value))):
        return tuple(_sent(each, framework) for each in value)
    return framework.from_numpy(value) if isinstance(value, np.ndarray) else value


def _is_placed(value: object) -> bool:
    return isinstance(value, Placed)


def _read(value: Any, name: str) -> Any:
    """Real numbers become arrays. Anything else, such as an axis or a tuple, passes untouched."""
    refuse_coarse(getattr(value, "dtype", None), name)
    value = to_numpy(value)
    real = isinstance(value, np.ndarray | np.floating | float | list)
    return as_real(value, name) if real else value


def _copies(result: Any) -> Arrays:
    results = result if isinstance(result, tuple | list) else [result]
    return [None if each is None else np.array(as_real(each, "a result")) for each in results]


def _changed(given: Sequence[Any], originals: Arrays) -> bool:
    return not all(map(same_bits, (each.array for each in filter(_is_placed, given)), originals))


def _leave_behind(arrays: Arrays, fill: float) -> None:
    """np.empty cannot be watched. But it is likely to be given the memory that was freed last."""
    freed = [np.full_like(each, fill) for each in [*arrays] * 4 if each.dtype.kind == "f"]
    freed.clear()
