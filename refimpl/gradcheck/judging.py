"""Deciding which evidence settles each gradient."""

from dataclasses import replace

import numpy as np

from . import verdicts
from .kinks import Neighbourhood
from .precision import bits_of, describe
from .report import GradientReport
from .subject import Subject
from .survey import JUDGED, Survey

_RECHECKED = 24  # of the elements on a kink, at each point nearby


def judge(survey: Survey, names: list[str]) -> list[GradientReport]:
    """Where forward is smooth, finite differences decide. At a kink, its neighbourhood does."""
    parts, nowhere = survey.point.parts, np.zeros(survey.kinked.shape, bool)
    doubted = [
        k
        for k, part in enumerate(parts)
        if survey.failed(k)
        or survey.kinked[part].any()
        or any(trial.kinked for trial in survey.trials.get(k, []))
    ]
    reports = {
        k: verdicts.no_failure(survey, k, names, nowhere)
        for k in range(len(parts))
        if k not in doubted
    }
    if not doubted:
        return list(reports.values())

    around, wrong = Neighbourhood(survey), survey.wrong()
    broken = ~np.isfinite(survey.claims[JUDGED]).all(axis=0)
    for k in doubted:
        part = parts[k]
        plainly = (wrong & (broken | ~around.rough))[part].any()
        if plainly or (survey.failed(k) and not around.rough[part].any()):
            reports[k] = verdicts.failure(survey, k, names)
    remaining = [k for k in doubted if k not in reports]
    if remaining:
        reports |= _judge_kinks(around, remaining, names)
    return [reports[k] for k in sorted(reports)]


def _judge_kinks(
    around: Neighbourhood, inputs: list[int], names: list[str]
) -> dict[int, GradientReport]:
    survey, point = around.survey, around.point
    setting, suspects = survey.setting, survey.kinked | around.rough
    offset = np.zeros(point.values.shape)
    everywhere = point.near(2.0 ** -max(0.3 * setting.forward_bits, 3), setting.rng) - point.values
    for k in inputs:
        offset[point.parts[k]] = everywhere[point.parts[k]]

    reports: dict[int, GradientReport] = {}
    sharp = dict.fromkeys(inputs, True)
    for side in (1, -1):
        x = point.values + side * offset
        if not np.isfinite(survey.subject.probe(x))[np.isfinite(survey.subject.y)].all():
            return {k: _beside_an_edge(survey, k, names) for k in inputs}
        nearby = Survey(setting, x)
        for k in (k for k in inputs if k not in reports):
            part = point.parts[k]
            chosen = setting.rng.permutation(part.start + np.flatnonzero(suspects[part]))
            nearby.examine(k, chosen[:_RECHECKED])
            if nearby.failed(k):
                reports[k] = _wrong_beside_a_kink(survey, nearby, k, names)
            sharp[k] &= bool(nearby.blurred(k).sum() <= nearby.measured[part].sum() / 4)

    remaining = [k for k in inputs if k not in reports]
    around.restrict([point.parts[k] for k in remaining])
    ruling = around.judge()
    for k in remaining:
        if ruling.invalid[point.parts[k]].any():
            reports[k] = verdicts.invalid_subgradient(around, ruling, k, names)
        elif ruling.undecided and around.rough[point.parts[k]].any():
            reason = "too many kinks meet here to tell whether it is a valid subgradient"
            reports[k] = verdicts.undecided(survey, k, names, reason)
        else:
            judged, total = ruling.cells
            remark = f" (sampled: {judged} of the {total:,} outputs with one)" * (judged < total)
            kinks = int((around.rough & (survey.kinked | ~survey.measured))[point.parts[k]].sum())
            report = verdicts.no_failure(survey, k, names, suspects & sharp[k], kinks, remark)
            reports[k] = replace(report, sampled=report.sampled or judged < total)
    return reports


def _beside_an_edge(survey: Survey, k: int, names: list[str]) -> GradientReport:
    reason = (
        "it lies on a kink so near the end of forward's domain that its sides cannot be checked"
    )
    return verdicts.undecided(survey, k, names, reason)


def _wrong_beside_a_kink(
    survey: Survey, nearby: Survey, k: int, names: list[str]
) -> GradientReport:
    if k not in survey.trials:  # small enough to measure in full there too
        del nearby.trials[k]
        nearby.examine(k, None)
    return verdicts.failure(nearby, k, names, " just beside a kink")


def judge_native(
    native: Subject, survey: Survey, reports: list[GradientReport]
) -> list[GradientReport]:
    """Backward is right in float64. In its own dtype it may overflow, or take another path."""
    if native.checked != survey.subject.checked or not np.isfinite(native.y).all():
        return reports
    bits = bits_of(native.inputs)
    claims, trusted = native.backward(survey.upstreams[0], native.x), survey.claims[0]
    results = list(reports)
    for k, (report, part) in enumerate(zip(reports, native.parts, strict=True)):
        gap, size = np.abs(claims - trusted)[part], np.abs(trusted[part]).max(initial=0)
        dtype = native.inputs[report.index].dtype
        fits = np.isfinite(trusted[part].astype(dtype))
        if report.verdict != "pass" or report.maps is None:
            continue
        wrong, cause = ~np.isfinite(claims[part]) & fits, "non-finite"
        if not wrong.any() and bits > 10:  # in half precision, rounding alone makes new ties
            wrong, cause = fits & (gap > 2.0**-11 * size), ""
            if wrong.any():
                allowed = Survey(replace(survey.setting, subject=native), native.x).slack_at(bits)
                wrong &= (gap > 10 * allowed[0, part]) & ~survey.kinked[part]
        if wrong.any():
            results[k] = verdicts.native_failure(report, claims[part], wrong, describe(bits), cause)
    return results
