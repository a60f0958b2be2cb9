"""The true value of each cell of a case, and how far from it a right backend may land.

docs/tracing.md says how the bound comes about.
"""

from contextlib import suppress
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from refimpl.core import Array, Case
from refimpl.core.arrays import DType, widest
from refimpl.core.definition.slots import present
from refimpl.core.names import find_name
from refimpl.tracing.arithmetic import ARITHMETICS
from refimpl.tracing.bounds import Bound, trace_bounds
from refimpl.tracing.calls import catch_calls
from refimpl.tracing.work import estimate_steps

from .probing import probe_bounds

# A case is traced if that takes under a tenth of a second. It may take ten times as long if it
# does little for each cell, as a norm does: such layers cancel in ways that nudging does not see.
MOST_STEPS = 8_000
MOST_LIGHT_STEPS, LIGHT_STEPS_A_CELL = 120_000, 4


@dataclass(frozen=True)
class Expected:
    """Two float64 arrays, in the shape of a result.

    value:   the truth, for the case's inputs just as they are.
    allowed: the absolute tolerance of each cell, with the last rounding to the arrays' dtype.
             It is 0 for a copy, an index, a NaN or an infinity, which must be met exactly.
             It is inf where any result will do: rounding decides a branch, or may overflow.
    """

    value: Array
    allowed: Array


def expect(case: Case, precision: str) -> dict[str, Expected]:
    """What is expected of "output.0", "grad_input.1" and so on, in "float32", "tf32" or the like.

    There are no gradients if the case has no upstream ones, or if its output holds indices.
    """
    precision = find_name(precision, ARITHMETICS, "precision")
    given = present(case.slots.inputs, case.inputs)
    dtype = widest(np.asarray(array) for slot, array in given.items() if slot.is_real)
    return {name: _stored(bound, dtype) for name, bound in _bounds(case, precision).items()}


def _bounds(case: Case, precision: str) -> dict[str, Bound]:
    arithmetic = ARITHMETICS[precision]
    held_in = np.dtype("float32" if precision == "tf32" else precision)

    def input_error(array: Array) -> Array:
        """An input is exact, unless the arithmetic must round it first, or may flush it to 0."""
        size = np.where(np.isfinite(array), abs(array), 0)
        rounded = np.where(array.astype(held_in) == array, 0, arithmetic.step * size)
        return np.where(size < arithmetic.tiny, size, rounded)

    calls = catch_calls(case)
    steps = estimate_steps(calls)
    cells = sum(array.size for array in calls.like.values())
    most = max(MOST_STEPS, min(MOST_LIGHT_STEPS, LIGHT_STEPS_A_CELL * cells))
    if len(steps) == 1 + calls.differentiable and sum(steps.values()) <= most:
        with suppress(TypeError, AttributeError, ValueError, ArithmeticError):  # a user's loops
            return {s.name: b for s, b in trace_bounds(calls, arithmetic, input_error).items()}
    return probe_bounds(case, arithmetic, steps)


def _stored(bound: Bound, dtype: DType) -> Expected:
    """Add the last rounding, of a result into its array."""
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    value, size = bound.value, abs(bound.value)
    with np.errstate(all="ignore"):
        exact = ~np.isfinite(value) | ((bound.allowed == 0) & (value.astype(dtype) == value))
        last = np.maximum(float(limits.eps) / 2 * size, float(limits.smallest_subnormal))
        allowed = bound.allowed + np.where(exact, 0, last)
        overflows = ~exact & (size + allowed > float(limits.max))
    return Expected(value, np.where(overflows, np.inf, allowed))
