"""How much work the loops of a case would do, found without doing it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from refimpl.core import Array, Direction

from .calls import Calls
from .cloning import Cloner


def estimate_steps(calls: Calls) -> dict[Direction, int]:
    """About how many times the body of a loop runs, in each pass.

    Each loop makes only its middle turn, which counts for all of them. A branch on the data may
    hide work, so whoever must not exceed a limit also counts while running.
    """
    meter = _Meter()
    # Sums are left unfinished, so a logarithm may meet 0. NumPy's functions do not mind.
    lenient = {math.log: np.log, math.sqrt: np.sqrt, math.exp: np.exp}
    clone = Cloner({range: meter.range, np.ndindex: meter.ndindex, **lenient})
    cells = max((array.size for array in calls.like.values()), default=0)

    def scratch(label: str, array: Array) -> Array:
        return np.zeros(array.shape, array.dtype) if calls.is_filled(label) else array

    arrays: dict[str, Any] = {}
    steps = {}
    for direction, call in calls.passes.items():
        meter.steps = 0
        # What fails here may be our doing. If it is not, it fails again when it runs in full.
        with suppress(Exception), np.errstate(all="ignore"):
            clone(call.function)(**calls.arguments(direction, arrays, scratch))
        steps[direction] = max(meter.steps, cells)
    return steps


class _Meter:
    def __init__(self) -> None:
        self.steps = 0
        self.weight = 1  # the turns that the present one stands for

    def range(self, *bounds: int) -> "_Sampled":
        turns = range(*bounds)
        return _Sampled(self, len(turns), turns[len(turns) // 2] if turns else None)

    def ndindex(self, *shape: Any) -> "_Sampled":
        lengths = shape[0] if shape and isinstance(shape[0], tuple) else shape
        return _Sampled(self, math.prod(lengths), tuple(n // 2 for n in lengths))


class _Sampled:
    def __init__(self, meter: _Meter, count: int, middle: object) -> None:
        self._meter, self._count, self._middle = meter, count, middle

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[object]:
        meter, outer = self._meter, self._meter.weight
        if self._count:
            meter.weight *= self._count
            meter.steps += meter.weight
            try:
                yield self._middle
            finally:
                meter.weight = outer

    __reversed__ = __iter__
