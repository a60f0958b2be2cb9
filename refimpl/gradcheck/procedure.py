"""The steps of a check, in order. docs/gradient-checker.md gives the reasons for each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refimpl.core import Array
from refimpl.core.definition.functions import Function

from . import retests
from .judging import judge
from .precision import Point, bits_of, describe, find_bits, typical
from .report import GradientReport, Report
from .subject import Misshapen, OutOfTime, Subject
from .survey import Setting, Survey

_ALWAYS = 64  # an input this small is always checked element by element
_WORK = 4e6  # and so is any for which elements × (all inputs + all outputs) is below this


def check(
    forward: Function, backward: Function, inputs: Sequence[Any], names: list[str],
    grad_outputs: Sequence[Array] | None, max_elements: int | None, rng: np.random.Generator,
) -> Report:  # fmt: skip
    try:
        with np.errstate(all="ignore"):
            subject = _promoted(forward, backward, inputs)
            if obstacle := _obstacle(subject):
                return Report((), obstacle=obstacle)
            if erratic := _erratic(subject, names, rng):
                return Report(erratic)
            setting = _setting(subject, grad_outputs, rng)
            survey = _survey(setting, max_elements)
            if coarser := _backward_rounding(survey):
                survey.setting = replace(setting, backward_bits=coarser)
                survey.slack = survey.slack_at(coarser)
                for k in survey.trials:
                    survey.examine(k, survey.sample(subject.parts[k]))
            reports = retests.with_a_large_upstream(survey, judge(survey, names))
            if not subject.native and bits_of(inputs) < 52:
                native = Subject(forward, backward, inputs, native=True)
                reports = retests.in_own_dtype(native, survey, reports)
    except OutOfTime:
        return Report((), obstacle="the check ran out of time. Try smaller inputs")
    except Misshapen as error:
        faults = error.faults.items()
        return Report(
            tuple(
                GradientReport(i, names[i], "fail", "it does not fit", "shape", _sentence(text))
                for i, text in faults
            )
        )
    precisions = describe(survey.setting.forward_bits), describe(survey.setting.backward_bits)
    return Report(tuple(reports), tuple(_notes(subject, names, *precisions)), "", *precisions)


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:] + "." * (text[-1] not in ".?")


def _promoted(forward: Function, backward: Function, inputs: Sequence[Any]) -> Subject:
    """In float64 if the functions allow it, and otherwise in the inputs' own dtypes."""
    try:
        return Subject(forward, backward, inputs, native=False)
    except Misshapen:
        raise
    except Exception:
        pass  # if the dtype was not the cause, the same error comes again, by itself
    return Subject(forward, backward, inputs, native=True)


def _obstacle(subject: Subject) -> str:
    """Why no check can mean anything, if that is so."""
    if not subject.checked:
        return "nothing was checked: no input has both real values and a gradient from backward"
    if not all(np.array_equal(subject.forward(subject.x), subject.y, equal_nan=True) for _ in "ab"):
        return "forward gave different results for the same inputs. Fix its seed, mask or state"
    if subject.y.size and not np.isfinite(subject.y).any():
        return "forward gave no finite output"
    return ""


def _erratic(
    subject: Subject, names: list[str], rng: np.random.Generator
) -> tuple[GradientReport, ...]:
    """The gradients that change, by far more than rounding, between equal calls of backward."""
    g = rng.uniform(0.5, 2, subject.y.size)
    claims = np.stack([subject.backward(g, subject.x) for _ in range(3)])
    reason = "equal calls of backward give different results, though forward repeats"
    evidence = "Look for a buffer that is not cleared, or a mask that is drawn again."
    return tuple(
        GradientReport(i, names[i], "fail", reason, evidence=evidence)
        for i, part in zip(subject.checked, subject.parts, strict=True)
        if np.ptp(claims[:, part], axis=0).max(initial=0)
        > np.abs(claims[:, part]).max(initial=0.02) / 20
    )


def _setting(
    subject: Subject, grad_outputs: Sequence[Array] | None, rng: np.random.Generator
) -> Setting:
    """Draw the upstream gradients, and find the precision of each pass."""
    # Signed, never near 0 or exactly 1, and short enough to be exact even in bfloat16.
    sizes = np.concatenate([np.arange(64, 120), np.arange(136, 256, 2)]) / 128
    first, second = (rng.choice(sizes, subject.y.size) for _ in range(2))
    second[second == first] /= 2
    first, second = (g * rng.choice((-1, 1), g.shape) for g in (first, second))
    if grad_outputs is not None:
        first = subject.upstream(grad_outputs)
    # The noise of one huge output would hide errors in all the rest, so the second turns it down.
    excess = np.frexp(subject.y / (typical(subject.y) or 1))[1]
    second = np.ldexp(second, -np.where(excess > 12, np.minimum(excess, 100), 0))
    upstreams = np.stack([first, -first, second, np.abs(first)]) * np.isfinite(subject.y)

    forward_bits = bits_of([*subject.outputs, *subject.inputs])
    backward_bits = 52
    if subject.x.size and subject.y.size:
        x, g = Point.at(subject.x, subject.parts), Point.at(upstreams[2], subject.output_parts)
        forward_bits = find_bits(
            subject.probe, x, subject.output_parts, forward_bits, rng, tolerated=8
        )
        # Only g moves here: as x moves, a right backward may jump, and that is no rounding.
        backward_bits = find_bits(
            lambda g: subject.probe_backward(g, subject.x), g, subject.parts, forward_bits, rng
        )
    return Setting(subject, upstreams, forward_bits, min(forward_bits, backward_bits), rng)


def _survey(setting: Setting, max_elements: int | None) -> Survey:
    subject = setting.subject
    if max_elements is None:
        max_elements = max(_ALWAYS, int(_WORK / max(subject.x.size + subject.y.size, 1)))
    survey = Survey(setting, subject.x)
    for k, part in enumerate(subject.parts):
        survey.examine(k, survey.sample(part) if part.stop - part.start > max_elements else None)
    return survey


def _backward_rounding(survey: Survey) -> int | None:
    """A coarser precision of backward, if it has one and the errors behave like its rounding.

    Backward may round only what it kept from forward. The error of a bug stays much the same when
    the inputs move a little, but that of rounding is drawn anew.
    """
    wrong, setting = survey.wrong(), survey.setting
    gaps = np.abs(survey.claims - survey.numeric)[0, wrong]
    if not (gaps <= 0.02 * np.abs(survey.claims[0]).max(initial=0)).any():
        return None
    subject, g = survey.subject, survey.upstreams[0]
    bits = find_bits(
        lambda x: subject.probe_backward(g, x),
        survey.point, subject.parts, setting.backward_bits, setting.rng,
    )  # fmt: skip
    if bits == setting.backward_bits:
        return None
    some = setting.rng.permutation(np.flatnonzero(wrong))[:5]
    errors = []
    for _ in range(5):
        moved = Survey(setting, survey.point.near(2.0 ** (2 - bits), setting.rng))
        moved.measure(some)
        errors.append((moved.claims - moved.numeric)[0, some])
    erratic = np.abs(np.mean(errors, axis=0)) < 3 * np.std(errors, axis=0)
    return bits if erratic.mean() > 0.5 else None


def _notes(subject: Subject, names: list[str], forward: str, backward: str) -> list[str]:
    notes = []
    if skipped := [names[i] for i in subject.real_inputs if i not in subject.checked]:
        notes.append(f"not checked, since backward gave None: {', '.join(skipped)}")
    if left_out := int((~np.isfinite(subject.y)).sum()):
        notes.append(f"{left_out} of {subject.y.size} outputs are not finite, and were left out")
    if backward != "float64":
        passes = f"both passes have the precision of {forward}"
        if forward != backward:
            passes = f"forward has the precision of {forward}, and backward of {backward}"
        notes.append(f"{passes}, so only errors above that rounding can show")
    return notes
