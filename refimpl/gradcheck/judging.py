"""Deciding which evidence settles each gradient."""

from dataclasses import replace

import numpy as np

from . import verdicts
from .kinks import Neighbourhood
from .report import GradientReport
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
