"""A gradient that has passed is tried where finite differences did not take it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from refimpl.core import Array
from refimpl.diagnosis import Diagnosis, Finding

from .precision import bits_of, describe
from .report import Element, GradientReport
from .subject import Subject
from .survey import Survey
from .verdicts import failed


class _Retest(NamedTuple):
    """Other claims for all the inputs, and where they differ from those that passed."""

    claims: Array
    wrong: Array
    when: str
    diagnosis: Diagnosis


def retest(survey: Survey, reports: list[GradientReport]) -> list[GradientReport]:
    for each in (_with_a_large_upstream(survey), *_in_own_dtype(survey)):
        reports = [
            _amended(report, each, part) if report.verdict == "pass" else report
            for report, part in zip(reports, survey.point.parts, strict=True)
        ]
    return reports


def _with_a_large_upstream(survey: Survey) -> _Retest:
    """A backward that clips its upstream gradient is right for small ones."""
    factor = 2**12 if survey.setting.backward_bits > 10 else 2**4  # a power of two rounds nothing
    g = factor * survey.upstreams[0]
    claims = survey.subject.probe_backward(g, survey.point.values) / factor
    wrong = np.isfinite(claims) & (np.abs(claims - survey.claims[0]) > 4 * survey.slack[0])
    diagnosis = Diagnosis("nonlinear-in-upstream", "It is right for a small one. Is it clipped?")
    when = f"for an upstream gradient {factor} times as large (shown divided by that)"
    return _Retest(claims, wrong, when, diagnosis)


def _in_own_dtype(survey: Survey) -> Iterator[_Retest]:
    """Backward is right in float64. In its own dtype it may overflow, or take another path."""
    if survey.subject.native or bits_of(survey.subject.passes.inputs) == 52:
        return
    native = Subject(survey.subject.passes, native=True)
    if native.checked != survey.subject.checked or not np.isfinite(native.y).all():
        return
    bits, g = bits_of(native.inputs), survey.upstreams[0]
    claims, trusted = native.backward(g, native.x), survey.claims[0]
    when, evidence = f"in {describe(bits)}", "The same code is right when it is given float64."

    fits = np.abs(trusted) < (6e4 if bits == 10 else 3e38)
    yield _Retest(claims, ~np.isfinite(claims) & fits, when, Diagnosis("non-finite", evidence))
    if bits <= 10:
        return  # in half precision, rounding alone makes new ties

    # Beside the largest gradient, and beside 1: in 1 - y², all that is left may be rounding.
    allowed = np.full(claims.shape, 2.0**-14 * np.abs(g).max(initial=0))
    allowed += survey.slack[0]  # what was trusted has rounding of its own
    for part in native.parts:
        allowed[part] += 2.0**-9 * np.abs(trusted[part]).max(initial=0)
    wrong = fits & (np.abs(claims - trusted) > allowed)
    if wrong.any():
        allowed += 10 * Survey(replace(survey.setting, subject=native), native.x).slack_at(bits)[0]
        # Rounding may also tip a unit over its kink, but not the same one at another point.
        other = survey.point.near(2.0**-10, survey.setting.rng).astype(np.float32).astype(float)
        again = native.probe_backward(g, other) - survey.subject.probe_backward(g, other)
        wrong &= (np.abs(claims - trusted) > allowed) & (np.abs(again) > allowed)
    yield _Retest(claims, wrong, when, Diagnosis("", evidence))


def _amended(report: GradientReport, retest: _Retest, part: slice) -> GradientReport:
    if not (report.maps and retest.wrong[part].any()):
        return report
    passed = report.maps.analytic
    claims, wrong = (each[part].reshape(passed.shape) for each in (retest.claims, retest.wrong))
    maps = replace(report.maps, analytic=claims, numeric=passed, wrong=wrong)
    gaps = np.nan_to_num(np.abs(claims - passed), nan=np.inf)
    index = tuple(map(int, np.unravel_index(np.where(wrong, gaps, 0).argmax(), passed.shape)))
    bar = float(np.nan_to_num(maps.error_bar[index]))
    worst = Element(index, float(claims[index]), float(passed[index]), bar)
    finding = Finding(int(wrong.sum()), wrong.size, when=retest.when)
    return failed(replace(report, worst=worst, maps=maps), finding, retest.diagnosis)
