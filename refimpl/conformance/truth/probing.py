"""A rounding bound for what cannot be traced: a large case, or a layer with no loops.

Rounding acts as if each number had been nudged a little. So we nudge the inputs, the upstream
gradients and all that forward hands to backward, and see how far each result moves. That knows
nothing of the steps in between, so it assumes the longest sums that the arrays allow.
"""

import math
from collections.abc import Mapping

import numpy as np

from refimpl.core import Array, Case, Direction, Slot
from refimpl.core.arrays import is_float
from refimpl.core.definition.slots import present
from refimpl.tracing.arithmetic import STORED_ADDITIONS, Arithmetic
from refimpl.tracing.bounds import Bound
from refimpl.tracing.calls import upstream_of

_PROBES = 12
_SAFETY = 4.0  # times the largest move seen


def probe_bounds(
    case: Case, arithmetic: Arithmetic, steps: Mapping[Direction, int]
) -> dict[Slot, Bound]:
    """The bound of each output and gradient.

    `steps` is the work of each pass that has loops. It tells how many terms a cell may gather.
    """
    reals = [np.asarray(each) for each in (*case.inputs, *case.grad_outputs) if _is_real(each)]
    terms = max((each.size for each in reals), default=1)
    repeats = max(map(_repeats, reals), default=0)
    # Sums lose the root of their length, or, if the terms are equal, a share of the length itself.
    summing = arithmetic.fine * (math.sqrt(terms) / 2 + 2)
    drift = arithmetic.fine * repeats / 4
    nudge = math.hypot(2 * arithmetic.step, summing, drift / 8)

    rng = np.random.default_rng(0)
    truth = _results(case, rng, 0.0)
    moved = {slot: np.zeros(value.shape) for slot, value in truth.items()}
    with np.errstate(all="ignore"):
        for _ in range(_PROBES):
            for slot, result in _results(case, rng, nudge).items():
                moved[slot] = np.fmax(moved[slot], abs(result - truth[slot]))
        bounds = {}
        for slot, value in truth.items():
            size = np.where(np.isfinite(value), abs(value), 0)
            own = (_SAFETY * nudge + drift) * size + summing * _typical(size)
            own += _SAFETY * arithmetic.fine * size.max(initial=0)  # as 1 + erf loses in its tail
            # Among many cells, chance leaves a few almost unmoved by every probe.
            seen = np.hypot(moved[slot], _typical(moved[slot]) / 3)
            allowed = np.hypot(_SAFETY * seen, own) + arithmetic.tiny * terms
            if arithmetic.step > arithmetic.fine:
                gathered = steps.get(slot.direction, 4 * terms) / max(value.size, 1)
                allowed *= max(math.sqrt(min(gathered, STORED_ADDITIONS[slot.direction])) / 3, 1)
            rounded = np.isfinite(value) & (value.dtype.kind == "f")
            bounds[slot] = Bound(value.astype(float), np.where(rounded, allowed, 0))
    return bounds


def _typical(sizes: Array) -> float:
    return float(np.median(sizes)) if sizes.size else 0.0


def _is_real(array: Array | None) -> bool:
    return array is not None and is_float(np.asarray(array).dtype)


def _repeats(array: Array) -> int:
    """How often the commonest size occurs, to three digits. Zeros add without error."""
    sizes = abs(array.astype(float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    counts = np.unique(np.round(np.log2(sizes) * 1024), return_counts=True)[1]
    return int(counts.max(initial=0))


def _results(case: Case, rng: np.random.Generator, nudge: float) -> dict[Slot, Array]:
    def factors(array: Array) -> Array:
        return 1 + nudge * rng.uniform(-1, 1, np.shape(array))

    def nudged(array: Array | None) -> Array | None:
        return np.asarray(array, float) * factors(array) if _is_real(array) else array

    pairs = zip(case.inputs, case.slots.inputs, strict=True)
    inputs = [nudged(array) if slot.is_real else array for array, slot in pairs]
    run = case.layer.forward(*inputs, backend="numpy", strict=False)
    results = present(run.slots.outputs, [output.copy() for output in run.outputs])
    if upstream := upstream_of(case, run):
        for kept in filter(_is_real, (*run.outputs, *run.saved.values())):
            kept *= factors(kept)  # in float64, these are the very arrays that backward reads
        results |= present(run.slots.grad_inputs, run.backward(*map(nudged, upstream)))
    return results
