"""Deciding which evidence settles each gradient."""

from dataclasses import replace

import numpy as np

from . import verdicts
from .kinks import Neighbourhood
from .precision import bits_seen
from .report import GradientReport
from .survey import JUDGED, Survey

_RECHECKED = 24  # of the elements on a kink, at each point nearby
_NEAR_AN_EDGE = (
    "it lies on a kink so near the end of forward's domain that its sides cannot be checked"
)
_STAIRCASE = (
    "forward is a staircase, and backward gives only zeros. That is right if the steps are meant, "
    "as in round, and wrong if they are only rounding"
)


def judge(survey: Survey) -> list[GradientReport]:
    """Where forward is smooth, finite differences decide. At a kink, its neighbourhood does."""
    parts, quick = survey.point.parts, survey.setting.quick
    inputs = range(len(parts))
    doubted = [k for k in inputs if survey.failed(k) or (survey.has_kinks(k) and not quick)]
    reports = {k: verdicts.no_failure(survey, k, survey.kinked) for k in inputs if k not in doubted}
    if not doubted:
        return list(reports.values())

    around, wrong = Neighbourhood(survey), survey.wrong()
    broken = ~np.isfinite(survey.claims[JUDGED]).all(axis=0)
    for k in doubted:
        part = parts[k]
        plainly = (wrong & (broken | ~around.rough))[part].any()
        if _may_be_a_staircase(survey):
            reports[k] = verdicts.undecided(survey, k, _STAIRCASE)
        elif plainly or (survey.failed(k) and not around.rough[part].any()):
            reports[k] = verdicts.failure(survey, k)
    if remaining := [k for k in doubted if k not in reports]:
        reports |= _judge_kinks(around, remaining)
    return [reports[k] for k in sorted(reports)]


def _may_be_a_staircase(survey: Survey) -> bool:
    """Whether forward has coarse steps that its outputs' digits do not explain, and no slope."""
    stepped = survey.setting.forward_bits < min(bits_seen(survey.subject.outputs), 22)
    return stepped and not survey.claims.any()


def _judge_kinks(around: Neighbourhood, inputs: list[int]) -> dict[int, GradientReport]:
    survey, point = around.survey, around.point
    setting, suspects = survey.setting, survey.kinked | around.rough
    everywhere = point.near(2.0 ** -max(0.3 * setting.forward_bits, 3), setting.rng) - point.values
    offset = np.where(point.mask(inputs), everywhere, 0)

    reports: dict[int, GradientReport] = {}
    sharp = dict.fromkeys(inputs, True)
    for side in (1, -1):
        x = point.values + side * offset
        if not np.isfinite(survey.subject.probe(x))[np.isfinite(survey.subject.y)].all():
            return {k: verdicts.undecided(survey, k, _NEAR_AN_EDGE) for k in inputs}
        nearby = Survey(setting, x)
        for k in (k for k in inputs if k not in reports):
            part = point.parts[k]
            chosen = setting.rng.permutation(part.start + np.flatnonzero(suspects[part]))
            nearby.examine(k, chosen[:_RECHECKED])
            if nearby.failed(k):
                if k not in survey.directions:  # small enough to measure in full there too
                    del nearby.directions[k]
                    nearby.examine(k, None)
                reports[k] = verdicts.failure(nearby, k, "just beside a kink")
            sharp[k] &= bool(nearby.blurred(k).sum() <= nearby.measured[part].sum() / 4)

    remaining = [k for k in inputs if k not in reports]
    around.rough &= point.mask(remaining)
    ruling = around.judge()
    for k in remaining:
        if ruling.invalid[point.parts[k]].any():
            reports[k] = verdicts.invalid_subgradient(around, ruling, k)
        elif ruling.undecided and around.rough[point.parts[k]].any():
            reason = "too many kinks meet here to tell whether it is a valid subgradient"
            reports[k] = verdicts.undecided(survey, k, reason)
        else:
            judged, total = ruling.cells
            kinks = (around.rough & (survey.kinked | ~survey.measured))[point.parts[k]].sum()
            lie = "lies" if kinks == 1 else "lie"
            remark = f". {kinks:,} {lie} on a kink, with a valid subgradient" * bool(kinks)
            remark += f" (sampled: {judged} of the {total:,} outputs with one)" * (judged < total)
            report = verdicts.no_failure(survey, k, suspects & sharp[k], remark)
            reports[k] = replace(report, sampled=report.sampled or judged < total)
    return reports
