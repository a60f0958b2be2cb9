"""Why a result is wrong. The causes have the names that the gradient checker gives them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from refimpl.core import Array, Case, LimitError, RefimplError
from refimpl.core.arrays import is_float
from refimpl.core.definition.options import options_of
from refimpl.gradcheck import check_gradients
from refimpl.gradcheck.diagnosis import Diagnosis, Symptoms
from refimpl.gradcheck.diagnosis.order import rearranged

from .comparison import Comparison
from .dtypes import PRECISIONS, coarser, step_of
from .examiner import Examiner, with_upstream_times
from .judging import Verdict, judge
from .recipes import dtype_of, elements

MOST_TO_CHECK = 64  # input elements, for the gradient checker, which calls the backend for each
_MOST_CALLS = 2500


def diagnose(verdict: Verdict, examiner: Examiner | None = None) -> Diagnosis:
    """From the results alone, and by more experiments if the backend is at hand."""
    wrong = verdict.first_wrong
    if wrong is None or verdict.conventions:
        return Diagnosis("shape" if verdict.symptom.startswith("shape") else "")
    return next(filter(None, _hypotheses(verdict, wrong, examiner)), Diagnosis())


def _hypotheses(
    verdict: Verdict, wrong: Comparison, examiner: Examiner | None
) -> Iterator[Diagnosis | None]:
    case, backward = verdict.case, wrong.name.startswith("grad_input")
    if examiner:
        yield _layout(case, examiner)
    yield _non_finite(wrong)
    if examiner and backward and wrong.got.any():
        yield _upstream(case, wrong, examiner)
    pattern = _Pattern(wrong, step_of(dtype_of(case)))
    yield _scaled(wrong, pattern)
    yield _other_option(case)
    yield rearranged(pattern)
    yield _tail(wrong)
    yield _border(wrong)
    if examiner and backward:
        yield _by_finite_differences(case, examiner)
    yield _precision(case, wrong)


class _Pattern(Symptoms):
    """A comparison, in the form that the checker's hypotheses of order ask for."""

    def __init__(self, comparison: Comparison, step: float) -> None:
        self.comparison, self.step, self.shape = comparison, step, comparison.got.shape
        self.measured = np.flatnonzero(comparison.judged & np.isfinite(comparison.target.value))

    def explains(self, factor: float = 1, sources: Array | None = None) -> bool:
        sources = self.measured if sources is None else sources
        here, there = self.measured[sources >= 0], sources[sources >= 0]
        target = self.comparison.target
        value, allowed = target.value.ravel()[here], target.allowed.ravel()[here]
        allowed = allowed + self.step * np.abs(value)  # scaling rounds once more
        agrees = np.abs(self.comparison.got.ravel()[there] / factor - value) <= allowed
        telling = (np.abs(value) > 2 * allowed) & self.comparison.wrong.ravel()[here]
        least = 1 if factor == -1 else 2  # one number is a multiple of any other
        return bool(agrees.all() and len(np.unique(value[telling])) >= least)


def _layout(case: Case, examiner: Examiner) -> Diagnosis | None:
    def packed(arrays: tuple[Array | None, ...]) -> tuple[Array | None, ...]:
        return tuple(None if each is None else each.copy(order="C") for each in arrays)

    if all(each is None or each.flags.c_contiguous for each in (*case.inputs, *case.grad_outputs)):
        return None
    contiguous = replace(case, inputs=packed(case.inputs), grad_outputs=packed(case.grad_outputs))
    if examiner.examine(contiguous).failed:
        return None
    return Diagnosis("layout", "It is right for the same values in C order. Read the strides.")


def _non_finite(wrong: Comparison) -> Diagnosis | None:
    got, value = wrong.got[wrong.wrong], wrong.target.value[wrong.wrong]
    if (np.isfinite(value) & ~np.isfinite(got)).any():
        return Diagnosis(
            "non-finite",
            "The truth is finite. Look for 0 / 0, 0 · inf, an overflowing exp or unset memory.",
        )
    if np.isnan(value).all():
        return Diagnosis("", "A NaN in the input is lost. Comparisons, fmax and fmin drop NaN.")
    return None


def _upstream(case: Case, wrong: Comparison, examiner: Examiner) -> Diagnosis | None:
    mirrored = examiner.examine(with_upstream_times(case, -2)).comparisons
    other = next((each.got for each in mirrored if each.name == wrong.name), None)
    if other is None:
        return None
    slack = 2 * wrong.target.allowed + np.abs(wrong.got) / 50
    with np.errstate(invalid="ignore"):
        if not (wrong.judged & (np.abs(other / 2 + wrong.got) > slack)).any():
            return None
    if np.array_equal(other, wrong.got):
        return Diagnosis("ignores-upstream", "It is the same for another upstream gradient.")
    return Diagnosis("nonlinear-in-upstream", "-2 · dy does not give -2 times the gradient.")


def _scaled(wrong: Comparison, pattern: _Pattern) -> Diagnosis | None:
    if not wrong.got.any():
        return Diagnosis("", "The backend gave only zeros.")
    if pattern.explains(-1):
        return Diagnosis("sign", "It is exactly minus the truth.")
    got, value = (each.ravel()[pattern.measured] for each in (wrong.got, wrong.target.value))
    with np.errstate(all="ignore"):
        factor = float(got @ value / (value @ value))
        if factor and pattern.explains(factor):
            return Diagnosis("scale", f"It is {factor:.6g} times the truth.")
    return None


def _other_option(case: Case) -> Diagnosis | None:
    """Would the results be right if one option had its default, or its other value?"""
    layer = case.layer
    for name, option in options_of(type(layer)).items():
        own = layer.options[name]
        others = [*option.choices, *([] if option.required else [option.default])]
        others += [own[::-1]] if isinstance(own, tuple) else []
        for value in (each for each in others if each != own):
            try:
                changed = replace(case, layer=type(layer)(**layer.options | {name: value}))
                verdict = judge(changed, coarser(dtype_of(case), case.precision))
            except RefimplError:
                continue
            if verdict.status == "pass":
                return Diagnosis("option", f"It is right for {name}={value!r}, and not {own!r}.")
    return None


def _tail(wrong: Comparison) -> Diagnosis | None:
    for axis, places in enumerate(np.nonzero(wrong.wrong) if wrong.got.ndim else ()):
        first = int(places.min())
        if first >= 16 and first % 16 == 0:
            where = f"index {first} of axis {axis}"
            return Diagnosis("tile", f"It is wrong only from {where} on. Check the last tile.")
    return None


def _border(wrong: Comparison) -> Diagnosis | None:
    if wrong.got.ndim != 4 or wrong.wrong.sum() < 6:
        return None
    lines = zip(("row", "column"), np.nonzero(wrong.wrong)[2:], wrong.got.shape[2:], strict=True)
    for line, places, length in lines:
        for end, place in (("first", 0), ("last", length - 1)):
            if length > 2 and (places == place).all():
                return Diagnosis("border", f"It is wrong only in the {end} {line}.")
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
        inputs, upstream = (
            tuple(a.astype(dtype) if a is not None and is_float(a.dtype) else a for a in arrays)
            for arrays in (inputs, upstream)
        )
        return examiner.answer(Case(case.layer, inputs, upstream))

    try:
        report = check_gradients(
            lambda *inputs: answer(inputs, case.grad_outputs).outputs,
            lambda upstream, *inputs: answer(inputs, upstream).grad_inputs,
            case.inputs,
        )
    except (RefimplError, NotImplementedError):
        return None
    found = next(
        (each for each in report.gradients if each.verdict == "fail" and each.evidence), None
    )
    return Diagnosis(found.cause, found.evidence) if found else None


def _precision(case: Case, wrong: Comparison) -> Diagnosis | None:
    current = coarser(dtype_of(case), case.precision)
    for precision in PRECISIONS[PRECISIONS.index(current) + 1 :]:
        if wrong.wrong.mean() > 0.3 and judge(case, precision).status == "pass":
            return Diagnosis(
                "",
                f"The error is small enough to be the rounding of {precision}. If that is the "
                f"backend's arithmetic, declare precision={precision}.",
            )
    return None
