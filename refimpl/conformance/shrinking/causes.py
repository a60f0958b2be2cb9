"""Naming the cause of a wrong result, with the experiments that only the kit can make."""

from dataclasses import replace
from itertools import count

import numpy as np

from refimpl.core import Array, Case, LimitError, RefimplError
from refimpl.core.definition.options import options_of
from refimpl.diagnosis import Diagnosis, Mismatch, order, regions, values
from refimpl.gradcheck import check_gradients

from ..cases import dtype_of, elements, map_reals
from ..dtypes import PRECISIONS, coarser, step_of, widened
from ..judging.comparison import Comparison
from ..judging.examiner import Examiner, with_upstream_times
from ..judging.verdict import Judgement, judge
from ..truth import Source
from ..truth.loops import LoopTruth

MOST_TO_CHECK = 64  # input elements, for the gradient checker, which calls the backend for each
_MOST_CALLS = 2500


class _CaseMismatch(Mismatch):
    witnesses = 2  # for one upstream gradient, one number is a multiple of any other

    def __init__(self, case: Case, result: Comparison, examiner: Examiner | None) -> None:
        self.case, self.slot, self.examiner = case, result.slot, examiner
        got, truth, allowed = result.got, result.target.value, result.target.allowed
        known = result.judged & np.isfinite(truth)
        rounding = step_of(dtype_of(case)) * np.abs(truth)  # scaling rounds once more
        bars = np.where(known, allowed + rounding, np.inf)
        super().__init__(got[None], truth[None], bars[None], np.zeros_like(got)[None], result.wrong)
        self.direction, self.x = result.slot.direction, np.full(got.shape, np.nan)
        if self.direction == "backward":
            self.x = widened(case.inputs[result.slot.position])
        self.leeway = np.where(result.judged, allowed + np.abs(got) / 100, np.inf)

    def rerun(self, factor: int) -> Array | None:
        if self.examiner is None or self.direction == "forward":
            return None
        results = self.examiner.examine(with_upstream_times(self.case, factor)).comparisons
        return next((each.got for each in results if each.slot == self.slot), None)


@np.errstate(all="ignore")
def diagnose(verdict: Judgement, examiner: Examiner | None = None) -> Diagnosis:
    """From the results alone, and by more experiments if the backend is at hand."""
    case, wrong = verdict.case, verdict.first_wrong
    if wrong is None or verdict.conventions:
        return Diagnosis("shape" if verdict.symptom.kind == "shape" else "")
    m, source = _CaseMismatch(case, wrong, examiner), examiner.source if examiner else LoopTruth
    return (
        (examiner and _layout(case, examiner))
        or values.non_finite(m)
        or values.lost_nan(m)
        or values.only_zeros(m)
        or values.upstream_fault(m)
        or values.scaled(m)
        or _other_option(case, source)
        or order.rearranged(m)
        or regions.last_tile(m)
        or (len(m.shape) == 4 and regions.border(m, lines=1))
        or (examiner and m.direction == "backward" and _by_finite_differences(case, examiner))
        or _precision(case, wrong, source)
        or Diagnosis()
    )


def _layout(case: Case, examiner: Examiner) -> Diagnosis | None:
    if all(each.flags.c_contiguous for each in case.given.values()):
        return None
    groups = case.inputs, case.grad_outputs
    inputs, upstream = (tuple(a if a is None else a.copy("C") for a in each) for each in groups)
    contiguous = replace(case, inputs=inputs, grad_outputs=upstream)
    if examiner.examine(contiguous).failed:
        return None
    return Diagnosis("layout", "It is right for the same values in C order. Read the strides.")


def _other_option(case: Case, source: Source) -> Diagnosis | None:
    """Would the results be right if one option had its default, or its other value?"""
    layer = case.layer
    for name, option in options_of(type(layer)).items():
        own = layer.options[name]
        others = [*option.choices, *([] if option.required else [option.default])]
        others += [own[::-1]] if isinstance(own, tuple) else []
        for value in (each for each in others if each != own):
            try:
                changed = replace(case, layer=type(layer)(**layer.options | {name: value}))
                verdict = judge(changed, coarser(dtype_of(case), case.precision), (), source)
            except RefimplError:
                continue
            if verdict.status == "pass":
                return Diagnosis("option", f"It is right for {name}={value!r}, and not {own!r}.")
    return None


def _by_finite_differences(case: Case, examiner: Examiner) -> Diagnosis | None:
    """What the gradient checker makes of the backend's backward pass, against its own forward."""
    dtype = dtype_of(case)
    if elements(case) > MOST_TO_CHECK or dtype not in ("float32", "float64"):
        return None

    calls = count()

    def answer(inputs: tuple[Array, ...], upstream: tuple[Array | None, ...]) -> Case:
        if next(calls) > _MOST_CALLS:
            raise LimitError("a diagnosis is not worth more calls.")
        inputs, upstream = (map_reals(lambda a: a.astype(dtype), g) for g in (inputs, upstream))
        return examiner.answer(Case(case.layer, inputs, upstream))

    try:
        report = check_gradients(
            lambda *inputs: answer(inputs, case.grad_outputs).outputs,
            lambda upstream, *inputs: answer(inputs, upstream).grad_inputs,
            case.inputs,
        )
    except (RefimplError, NotImplementedError):
        return None
    explained = (each for each in report.gradients if each.verdict == "fail" and each.evidence)
    return next((Diagnosis(each.cause, each.evidence) for each in explained), None)


def _precision(case: Case, wrong: Comparison, source: Source) -> Diagnosis | None:
    current = coarser(dtype_of(case), case.precision)
    for precision in PRECISIONS[PRECISIONS.index(current) + 1 :]:
        if wrong.wrong.mean() > 0.3 and judge(case, precision, (), source).status == "pass":
            small = f"The error is small enough to be the rounding of {precision}."
            advice = f"If that is the backend's arithmetic, declare precision={precision}."
            return Diagnosis("", f"{small} {advice}")
    return None
