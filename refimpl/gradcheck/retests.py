"""A gradient that has passed is tried where finite differences did not take it."""

from dataclasses import replace

import numpy as np

from refimpl.core import Array

from . import verdicts
from .diagnosis import Diagnosis
from .precision import bits_of, describe
from .report import GradientReport
from .subject import Subject
from .survey import Survey


def with_a_large_upstream(survey: Survey, reports: list[GradientReport]) -> list[GradientReport]:
    """A backward that clips its upstream gradient is right for small ones."""
    factor = 2**12 if survey.setting.backward_bits > 10 else 2**4  # a power of two rounds nothing
    claims = (
        survey.subject.probe_backward(factor * survey.upstreams[0], survey.point.values) / factor
    )
    wrong = np.isfinite(claims) & (np.abs(claims - survey.claims[0]) > 4 * survey.slack[0])
    diagnosis = Diagnosis("nonlinear-in-upstream", "It is right for a small one. Is it clipped?")
    when = f"for an upstream gradient {factor} times as large (shown divided by that)"
    return _amend(survey, reports, claims, wrong, when, diagnosis)


def in_own_dtype(
    native: Subject, survey: Survey, reports: list[GradientReport]
) -> list[GradientReport]:
    """Backward is right in float64. In its own dtype it may overflow, or take another path."""
    if native.checked != survey.subject.checked or not np.isfinite(native.y).all():
        return reports
    bits, g = bits_of(native.inputs), survey.upstreams[0]
    claims, trusted = native.backward(g, native.x), survey.claims[0]
    when, evidence = f"in {describe(bits)}", "The same code is right when it is given float64."

    fits = np.abs(trusted) < (6e4 if bits == 10 else 3e38)
    broken = ~np.isfinite(claims) & fits
    reports = _amend(survey, reports, claims, broken, when, Diagnosis("non-finite", evidence))
    if bits <= 10:
        return reports  # in half precision, rounding alone makes new ties

    # Beside the largest gradient, and beside 1: in 1 - y², all that is left may be rounding.
    allowed = np.full(claims.shape, 2.0**-14 * np.abs(g).max(initial=0))
    for part in native.parts:
        allowed[part] += 2.0**-9 * np.abs(trusted[part]).max(initial=0)
    wrong = fits & (np.abs(claims - trusted) > allowed)
    if wrong.any():
        allowed += 10 * Survey(replace(survey.setting, subject=native), native.x).slack_at(bits)[0]
        # Rounding may also tip a unit over its kink, but not the same one at another point.
        other = survey.point.near(2.0**-10, survey.setting.rng).astype(np.float32).astype(float)
        again = native.probe_backward(g, other) - survey.subject.probe_backward(g, other)
        wrong &= (np.abs(claims - trusted) > allowed) & (np.abs(again) > allowed)
    return _amend(survey, reports, claims, wrong, when, Diagnosis("", evidence))


def _amend(
    survey: Survey, reports: list[GradientReport], claims: Array, wrong: Array,
    when: str, diagnosis: Diagnosis,
) -> list[GradientReport]:  # fmt: skip
    return [
        verdicts.failed_retest(report, claims[part], wrong[part], when, diagnosis)
        if report.verdict == "pass" and wrong[part].any()
        else report
        for report, part in zip(reports, survey.point.parts, strict=True)
    ]
