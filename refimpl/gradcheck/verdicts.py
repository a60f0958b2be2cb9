"""From a survey's measurements to the report on one input."""

from dataclasses import replace

import numpy as np

from refimpl.core import Array

from .diagnosis import Diagnosis, Symptoms, diagnose, upstream_fault
from .kinks import Neighbourhood, Ruling
from .precision import typical
from .report import Element, GradientReport, Maps, Verdict
from .survey import JUDGED, Survey


def failure(survey: Survey, k: int, names: list[str], where: str = "") -> GradientReport:
    """Finite differences contradict the claim."""
    diagnosis = diagnose(survey, k, names)
    part = survey.point.parts[k]
    wrong = survey.wrong()[part]
    row = next((row for row in range(3) if survey.wrong(row)[part].any()), 0)
    if not wrong.any():
        reason = "wrong along a random direction, though by too little to show in one element"
    elif k in survey.trials:
        sample = f"the {survey.measured[part].sum()} elements sampled from {wrong.size:,}"
        reason = f"{wrong.sum()} of {sample} {_are(wrong.sum())} wrong"
    else:
        reason = _tally(wrong)
    return _report(survey, k, names, "fail", reason + where + _for_upstream(row), diagnosis, row)


def invalid_subgradient(
    around: Neighbourhood, ruling: Ruling, k: int, names: list[str]
) -> GradientReport:
    """The claim is right beside a kink, but not on it."""
    survey, part = around.survey, around.point.parts[k]
    invalid = ruling.invalid[part]
    reason = f"not a valid subgradient in {_count(invalid.sum(), 'element')}"
    if ruling.cells[0] < ruling.cells[1] or ruling.cut_short:
        reason += " or more"
    diagnosis = Diagnosis(
        "", "Backward is right nearby, but here it gives no blend of the gradients on either side."
    )
    fault = upstream_fault(Symptoms(survey, k, names))
    if fault and fault.cause:
        diagnosis = fault
    elif around.tied(part.start + np.flatnonzero(invalid)):
        diagnosis = Diagnosis(
            "ties",
            "It is wrong only where inputs are exactly equal. "
            "Tied inputs must share one gradient between them, no more and no less.",
        )
    reason += _for_upstream(ruling.row)
    report = _report(survey, k, names, "fail", reason, diagnosis, ruling.row)
    assert report.maps is not None
    maps, shape = report.maps, report.maps.analytic.shape
    invalid, nearest = invalid.reshape(shape), ruling.nearest[part].reshape(shape)
    maps = replace(
        maps,
        numeric=np.where(invalid, nearest, maps.numeric),
        error_bar=np.where(invalid, 0, maps.error_bar),
        wrong=invalid,
        kinks=maps.kinks | invalid,
    )
    worst = int(np.argmax(np.where(invalid, np.abs(maps.analytic - nearest), -1)))
    return replace(report, maps=maps, worst=_element(survey, k, maps, worst, ruling.row))


def no_failure(
    survey: Survey, k: int, names: list[str], vouched: Array, kinks: int = 0, remark: str = ""
) -> GradientReport:
    """A pass, unless the error bars prove too little. `vouched` marks the valid kinks."""
    part = survey.point.parts[k]
    size, measured = part.stop - part.start, survey.measured[part]
    singular = np.isinf(survey.bars[0, part])
    blurred = survey.blurred(k) & ~vouched[part]
    unjudged = ~np.isfinite(survey.claims[JUDGED, part]).all(axis=0) & (survey.point.own[part] > 0)
    trials = survey.trials.get(k, [])
    if unjudged.any() and not np.isfinite(survey.subject.y).all():
        return undecided(survey, k, names, "it is not finite, but nor is the output")
    if singular.any() or unjudged.any() or any(np.isinf(t.allowed[0]) for t in trials[1:]):
        count = _count(max((singular | unjudged).sum(), 1), "element")
        reason = f"forward has no finite slope at {count}: it jumps there, or its domain ends"
        return undecided(survey, k, names, reason)
    if blurred.any():
        reason = (
            f"in {blurred.sum()} of {_count(measured.sum(), 'element')}, rounding leaves an error "
            "bar above half a typical gradient. Try a finer precision, or inputs nearer to 1"
        )
        return undecided(survey, k, names, reason)
    if size and not measured.any():
        return undecided(survey, k, names, "none of its elements is finite")

    if trials:
        reason = (
            f"sampled. {measured.sum()} of {size:,} elements agree, "
            f"and so do {len(trials)} random directions through all of them"
        )
    elif size == 0:
        reason = "it is empty, like the input"
    elif measured.sum() < size:
        reason = f"the {_count(measured.sum(), 'finite element')} of {size} agree"
    else:
        reason = f"all {size} elements agree" if size > 1 else "its one element agrees"
    smooth = measured & ~(survey.kinked | vouched)[part]
    if trials and not any(trial.kinked for trial in trials):
        least = trials[0].allowed[0] / typical(survey.point.common[part]) * 2
        reason += f", which would show one element that is off by {least:.1g}"
    elif smooth.any() and not trials:
        gap = np.abs(survey.claims[0, part] - survey.numeric[0, part])[smooth].max()
        reason += f", to within {gap:.1g}" if gap else ", exactly"
    if kinks:
        reason += (
            f". {kinks:,} {'lies' if kinks == 1 else 'lie'} on a kink, with a valid subgradient"
        )
    return _report(survey, k, names, "pass", reason + remark)


def failed_retest(
    report: GradientReport, claims: Array, wrong: Array, when: str, diagnosis: Diagnosis
) -> GradientReport:
    """These claims differ from those that passed."""
    assert report.maps is not None
    passed, shape = report.maps.analytic, report.maps.analytic.shape
    maps = replace(
        report.maps, analytic=claims.reshape(shape), numeric=passed, wrong=wrong.reshape(shape)
    )
    gaps = np.nan_to_num(np.abs(claims - passed.ravel()), nan=np.inf)
    index = tuple(map(int, np.unravel_index(np.where(wrong, gaps, 0).argmax(), shape)))
    bar = float(np.nan_to_num(maps.error_bar[index]))
    return replace(
        report,
        verdict="fail",
        reason=f"{_tally(wrong)} {when}",
        cause=diagnosis.cause,
        evidence=diagnosis.evidence,
        worst=Element(index, float(maps.analytic[index]), float(passed[index]), bar),
        maps=maps,
    )


def undecided(survey: Survey, k: int, names: list[str], reason: str) -> GradientReport:
    return _report(survey, k, names, "inconclusive", reason)


def _report(
    survey: Survey, k: int, names: list[str], verdict: Verdict, reason: str,
    diagnosis: Diagnosis | None = None, row: int = 0,
) -> GradientReport:  # fmt: skip
    part, shape = survey.point.parts[k], survey.subject.shapes[k]
    allowed = (survey.bars + survey.slack)[row, part]
    wrong = survey.wrong(row)[part] & (verdict == "fail")
    numeric = np.where(np.isfinite(allowed), survey.numeric[row, part], np.nan)
    claims, kinked = survey.claims[row, part], survey.kinked[part]
    flat = (claims, numeric, allowed, wrong, kinked)
    maps = Maps(*(array.reshape(shape).copy() for array in flat))

    gap = np.nan_to_num(np.abs(claims - numeric), nan=np.inf)
    badness = {"fail": np.where(wrong, gap, 0), "inconclusive": allowed, "pass": gap * ~kinked}
    ranked = np.where(survey.measured[part], badness[verdict], -1)
    worst = _element(survey, k, maps, int(ranked.argmax()), row) if (ranked >= 0).any() else None
    index, diagnosis = survey.subject.checked[k], diagnosis or Diagnosis()
    return GradientReport(
        index, names[index], verdict, reason, diagnosis.cause, diagnosis.evidence,
        k in survey.trials, worst, maps,
    )  # fmt: skip


def _element(survey: Survey, k: int, maps: Maps, position: int, row: int) -> Element:
    """With the error of a plain central difference at each step: the V that a right claim makes."""
    i = survey.point.parts[k].start + position
    index = tuple(map(int, np.unravel_index(position, maps.analytic.shape)))
    line, bits = survey.line(i), survey.setting.forward_bits
    steps = survey.point.common[i] * np.geomspace(2.0 ** -(bits - 2), 1, 12)
    slopes = np.array([survey.upstreams[row] @ line.rung(step).slope for step in steps])
    claim, numeric, bar = (float(a[index]) for a in (maps.analytic, maps.numeric, maps.error_bar))
    errors = np.abs(slopes - claim)
    return Element(index, claim, numeric, bar, tuple(steps.tolist()), tuple(errors.tolist()))


def _for_upstream(row: int) -> str:
    return ("", ", once the upstream gradient is negated", ", for a second upstream gradient")[row]


def _tally(wrong: Array) -> str:
    return f"{wrong.sum()} of {_count(wrong.size, 'element')} {_are(wrong.sum())} wrong"


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * int(n != 1)}"


def _are(n: int) -> str:
    return "is" if n == 1 else "are"
