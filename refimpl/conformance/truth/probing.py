"""A rounding bound for what cannot be traced: a large case, or a layer with no loops.

Rounding acts as if each number had been nudged a little. So we nudge the inputs, the upstream
gradients, all that forward hands to backward and the steps of vectorized code, and see how far each
result moves. That does not see inside a sum, so it assumes the longest that the arrays allow.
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

from .noise import Noise

_PROBES, _NOISY_PROBES = 12, 8
_MOST_OPERATIONS = 5000  # on noisy arrays, which are slow. A long recurrence needs no more
_LONG = 256  # terms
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
        for slot, inside in _moved_inside(case, truth, arithmetic.step, rng).items():
            moved[slot] = np.fmax(moved[slot], inside)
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


def with_shared_errors(
    bounds: dict[Slot, Bound], case: Case, arithmetic: Arithmetic
) -> dict[Slot, Bound]:
    """Traced bounds, widened for an error that the terms of a sum share, as that of a rounded mean.

    The tracer takes errors to be independent, which signs in the upstream gradient make them.
    """
    upstream = [dy.astype(float) for dy in case.grad_outputs if dy is not None]
    if not any(dy.size > _LONG and abs(dy.sum()) > abs(dy).sum() / 2 for dy in upstream):
        return bounds
    truth = {slot: bound.value for slot, bound in bounds.items() if slot.direction == "backward"}
    moved = _moved_inside(case, truth, arithmetic.step, np.random.default_rng(0))
    shared = {slot: np.where(bounds[slot].allowed > 0, _SAFETY * m, 0) for slot, m in moved.items()}
    return bounds | {s: Bound(truth[s], np.fmax(bounds[s].allowed, m)) for s, m in shared.items()}


@np.errstate(all="ignore")
def _moved_inside(
    case: Case, truth: Mapping[Slot, Array], step: float, rng: np.random.Generator
) -> dict[Slot, Array]:
    """How far each result moves when the steps of the vectorized code are rounded."""
    noise, moved = Noise(step, rng), dict[Slot, Array]()
    for _ in range(_NOISY_PROBES):
        results = noise.run(case)
        for slot in truth.keys() & results.keys():
            moved[slot] = np.fmax(moved.get(slot, 0), abs(results[slot] - truth[slot]))
        if noise.operations > _MOST_OPERATIONS:
            break
    return moved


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
