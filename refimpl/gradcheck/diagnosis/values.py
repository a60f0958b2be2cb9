"""Wrong values: not finite, not linear in the upstream gradient, or off by a factor."""

import math
from collections.abc import Callable
from fractions import Fraction
from itertools import product

import numpy as np

from ..survey import POSITIVE
from .symptoms import Diagnosis, Symptoms


def non_finite(s: Symptoms) -> Diagnosis | None:
    broken = ~np.isfinite(s.claims).all(axis=0)
    if not (broken & s.wrong).any():
        return None
    what = "NaN" if np.isnan(s.claims).any() else "an infinity"
    where = np.abs(s.survey.point.values[s.part].reshape(s.shape)[broken])
    advice = "Look for 0 / 0, inf / inf or an overflowing exp."
    if where.size < broken.size and where.max() == 0:
        advice = "The input is exactly 0 there: look for a division by it."
    return Diagnosis("non-finite", f"Backward gave {what} where the gradient is finite. {advice}")


def upstream_fault(s: Symptoms) -> Diagnosis | None:
    """A right backward is linear in the upstream gradient."""
    survey = s.survey
    (first, negated, _), slack = s.claims, s.slack.sum(axis=0)
    if not s.claims.any():
        return Diagnosis("", "Backward gave only zeros.")
    if (np.ptp(s.claims, axis=0) <= slack).all() and (np.abs(first) > 4 * slack).any():
        return Diagnosis(
            "ignores-upstream",
            "Backward gives the same result whatever the upstream gradient is. "
            "The chain rule multiplies by it.",
        )
    if not survey.wrong(POSITIVE)[s.part].any() and (np.abs(first + negated) > slack).any():
        return Diagnosis(
            "nonlinear-in-upstream",
            "It is right for a positive upstream gradient, but negating that does not negate it.",
        )
    doubled = survey.subject.backward(2 * survey.upstreams[0], survey.point.values)[s.part]
    if (np.abs(first + negated) + np.abs(doubled.reshape(s.shape) - 2 * first) > 2 * slack).any():
        return Diagnosis("", "Backward is not linear in the upstream gradient, as it must be.")
    return None


def scaled(s: Symptoms) -> Diagnosis | None:
    if s.explains(-1):
        return Diagnosis("sign", "It is exactly minus the true gradient.")
    allowed = (s.bars + s.slack)[s.known]
    claims, numeric = s.claims[s.known] / allowed, s.numeric[s.known] / allowed
    factor = float(claims @ numeric / (numeric @ numeric))
    if not (np.isfinite(factor) and factor != 0 and s.explains(factor)):
        return None
    precision = 1 / np.abs(numeric).max()
    simple = Fraction(factor).limit_denominator(4)
    # Any one number is a multiple of any other, so one alone must be a simple multiple.
    lone = (np.abs(s.numeric[0]) > s.bars[0]).sum() < 2 and s.survey.subject.y.size < 2
    if lone and not abs(simple / factor - 1) < 2 * precision:
        return None
    return Diagnosis("scale", f"It is {_name_factor(s, factor, precision)}.")


def _name_factor(s: Symptoms, factor: float, precision: float) -> str:
    """A factor in words, and in terms of the shapes if it is a count of something."""
    subject, sign = s.survey.subject, "-" * (factor < 0)
    arrays = [(s.names[i], shape) for i, shape in zip(subject.checked, subject.shapes, strict=True)]
    arrays += [("the output", shape) for shape in subject.output_shapes]
    counts = [
        (n, f"the length of axis {a} of {name}")
        for name, shape in arrays
        for a, n in enumerate(shape)
    ]
    counts += [(math.prod(shape), f"the size of {name}") for name, shape in arrays]
    counts += [(math.prod(shape[-2:]), f"the size of a plane of {name}") for name, shape in arrays]
    forms: dict[str, Callable[[int], float]] = {
        "1/N": lambda n: 1 / n, "N": lambda n: n, "N/2": lambda n: n / 2, "2/N": lambda n: 2 / n,
        "(N-1)/N": lambda n: (n - 1) / n, "N/(N-1)": lambda n: n / (n - 1),
        "√N": math.sqrt, "1/√N": lambda n: n**-0.5,
    }  # fmt: skip
    plain = f"{factor:.6g} times the true gradient"
    for (form, value), (n, meaning) in product(forms.items(), counts):
        if n > 1 and abs(value(n) / abs(factor) - 1) <= min(2 * precision, 0.01):
            if min(abs(abs(factor) / f - 1) for f in (0.5, 1, 2)) < 0.01 and "-1" not in form:
                break  # a slip of 2 is common, whatever the shapes
            return f"{sign}{form} times the true gradient, N = {n} ({meaning})"
    return plain
