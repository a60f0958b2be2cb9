"""Wrong values: not finite, not linear in the upstream gradient, or off by a factor."""

import math
from collections.abc import Callable
from fractions import Fraction
from itertools import product

import numpy as np

from .findings import Diagnosis
from .mismatch import Mismatch

# How a factor may depend on a count N, and whether that form can pass for a mere slip of 2.
_FORMS: list[tuple[str, Callable[[int], float], bool]] = [
    ("1/N", lambda n: 1 / n, True), ("N", float, True),
    ("N/2", lambda n: n / 2, True), ("2/N", lambda n: 2 / n, True),
    ("(N-1)/N", lambda n: (n - 1) / n, False), ("N/(N-1)", lambda n: n / (n - 1), False),
    ("√N", math.sqrt, True), ("1/√N", lambda n: n**-0.5, True),
]  # fmt: skip


def non_finite(m: Mismatch) -> Diagnosis | None:
    broken = ~np.isfinite(m.got).all(axis=0)
    needless = broken & m.wrong & m.known.any(axis=0)
    if not needless.any():
        return None
    what = "NaN" if np.isnan(m.got[:, needless]).any() else "an infinity"
    result = "gradient" if m.direction == "backward" else "truth"
    advice = "Look for 0 / 0, 0 · inf, inf / inf, an overflowing exp or unset memory."
    if not broken.all() and not m.x[broken].any():
        advice = "The input is exactly 0 there: look for a division by it."
    evidence = f"{m.direction.title()} gave {what} where the {result} is finite. {advice}"
    return Diagnosis("non-finite", evidence)


def lost_nan(m: Mismatch) -> Diagnosis | None:
    truth = m.truth[:, m.wrong]
    if np.isnan(truth).all():
        return Diagnosis("", "A NaN that it is given is lost. Comparisons, fmax and fmin drop NaN.")
    if np.isinf(truth).all() and np.isfinite(m.got[:, m.wrong]).all():
        return Diagnosis("", "An infinity that it is given is lost. Look for a clamp.")
    return None


def only_zeros(m: Mismatch) -> Diagnosis | None:
    return None if m.got.any() else Diagnosis("", f"{m.direction.title()} gave only zeros.")


def upstream_fault(m: Mismatch) -> Diagnosis | None:
    """A right backward is linear in the upstream gradient."""
    first, negated, doubled = m.got[0], m.rerun(-1), m.rerun(2)
    if negated is None or doubled is None:
        return None
    spread = np.ptp([*m.got, negated, doubled], axis=0)
    if not (spread > m.leeway).any() and (np.abs(first) > 4 * m.leeway).any():
        same = "Backward gives the same result whatever the upstream gradient is."
        return Diagnosis("ignores-upstream", f"{same} The chain rule multiplies by it.")
    uneven, right = np.abs(first + negated), m.right_for_positive()
    if right and (uneven > m.leeway).any():
        odd = "It is right for a positive upstream gradient, but negating that does not negate it."
        return Diagnosis("nonlinear-in-upstream", odd)
    if not (uneven + np.abs(doubled - 2 * first) > 2 * m.leeway).any():
        return None
    # The cause is named unless a trial with positive upstream gradients has spoken against it.
    evidence = "Backward is not linear in the upstream gradient, as it must be."
    return Diagnosis("nonlinear-in-upstream" if right is None else "", evidence)


def scaled(m: Mismatch) -> Diagnosis | None:
    if m.explains(-1):
        return Diagnosis("sign", f"It is exactly minus {m.truth_name}.")
    allowed = m.bars + m.slack
    weighed = m.known & (allowed > 0)
    got, truth = m.got[weighed] / allowed[weighed], m.truth[weighed] / allowed[weighed]
    factor = float(got @ truth / (truth @ truth))
    if not (np.isfinite(factor) and factor != 0 and m.explains(factor)):
        return None
    precision = 1 / np.abs(truth).max()
    simple = Fraction(factor).limit_denominator(4)
    # Any one number is a multiple of any other, so one alone must be a simple multiple.
    lone = (np.abs(m.truth[0]) > m.bars[0]).sum() < 2 and sum(map(math.prod, m.outputs)) < 2
    if lone and not m.suspected and not abs(simple / factor - 1) < 2 * precision:
        return None
    return Diagnosis("scale", f"It is {_name_factor(m, factor, precision)}.")


def _name_factor(m: Mismatch, factor: float, precision: float) -> str:
    """A factor in words, and in terms of the shapes if it is a count of something."""
    arrays = [*m.inputs, *(("the output", shape) for shape in m.outputs)]
    counts = [
        (n, f"the length of axis {a} of {name}")
        for name, shape in arrays
        for a, n in enumerate(shape)
    ]
    counts += [(math.prod(shape), f"the size of {name}") for name, shape in arrays]
    counts += [(math.prod(shape[-2:]), f"the size of a plane of {name}") for name, shape in arrays]
    # A slip of 2 is common, whatever the shapes.
    slip = min(abs(abs(factor) / f - 1) for f in (0.5, 1, 2)) < 0.01
    for (form, value, like_a_slip), (n, meaning) in product(_FORMS, counts):
        if n > 1 and abs(value(n) / abs(factor) - 1) <= min(2 * precision, 0.01):
            if slip and like_a_slip:
                break
            return f"{'-' * (factor < 0)}{form} times {m.truth_name}, N = {n} ({meaning})"
    return f"{factor:.6g} times {m.truth_name}"
