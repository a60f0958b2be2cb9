"""The steps of a check, in order. docs/gradient-checker.md gives the reasons for each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from refimpl.core import Array
from refimpl.core.definition.draw import generator
from refimpl.diagnosis import Note, Topic
from refimpl.diagnosis.wording import sentence
from refimpl.frameworks.base import Passes

from .judging import judge
from .precision import Meter, Point, bits_of, describe, typical
from .report import GradientReport, Report
from .retests import retest
from .subject import Misshapen, OutOfTime, Subject
from .survey import Setting, Survey

_ALWAYS = 64  # an input this small is always checked element by element
_WORK = 4e6  # and so is any for which elements × (all inputs + all outputs) is below this
_QUICK_SAMPLES = 3  # among all elements, and as many among those whose gradient is not 0


class Request(NamedTuple):
    """What a caller may ask of a check, beside the functions and their inputs."""

    seed: int
    grad_outputs: Sequence[Array] | None = None
    max_elements: int | None = None
    quick: bool = False


@np.errstate(all="ignore")
def check(passes: Passes, request: Request) -> Report:
    rng = generator(request.seed)
    try:
        subject = _promoted(passes)
        if obstacle := _obstacle(subject):
            return Report((), obstacle=obstacle)
        if request.quick and (passed := _quickly(_setting(subject, request, rng))):
            return passed.with_note(Topic.QUICK.note())
        if erratic := _erratic(subject, rng):
            return Report(erratic)
        setting = _with_real_precisions(_setting(subject, request, rng))
        survey = _survey(setting, request.max_elements)
        if coarser := _backward_rounding(survey):
            survey.setting = replace(setting, backward_bits=coarser)
            survey.slack = survey.slack_at(coarser)
            for k in survey.directions:
                survey.examine(k, survey.sample(subject.parts[k]))
        return _report(survey)
    except OutOfTime:
        return Report((), obstacle="the check ran out of time. Try smaller inputs")
    except Misshapen as error:
        misfits = (
            GradientReport(i, passes.names[i], "fail", "it does not fit", "shape", sentence(text))
            for i, text in error.faults.items()
        )
        return Report(tuple(misfits))


def _quickly(setting: Setting) -> Report | None:
    """A smaller sample, with no allowance for hidden rounding. So only a pass can be believed."""
    survey = Survey(replace(setting, quick=True), setting.subject.x)
    for k, part in enumerate(survey.point.parts):
        live = part.start + np.flatnonzero(survey.claims[0, part])
        if not live.size:  # zeros may agree only because the steps are lost in that rounding
            return None
        some = setting.rng.choice(live, _QUICK_SAMPLES)
        survey.examine(k, np.union1d(survey.sample(part, _QUICK_SAMPLES), some))
        if survey.has_kinks(k):
            survey.examine_ties(k)
        if survey.failed(k) or survey.kinked[some].all():
            return None
    return _report(survey)


def _promoted(passes: Passes) -> Subject:
    """In float64 if the functions allow it, and otherwise in the inputs' own dtypes."""
    try:
        return Subject(passes, native=False)
    except Misshapen:
        raise
    except Exception:
        pass  # if the dtype was not the cause, the same error comes again, by itself
    return Subject(passes, native=True)


def _obstacle(subject: Subject) -> str:
    """Why no check can mean anything, if that is so."""
    if not subject.checked:
        return "nothing was checked: no input has both real values and a gradient from backward"
    if not all(np.array_equal(subject.forward(subject.x), subject.y, equal_nan=True) for _ in "ab"):
        return "forward gave different results for the same inputs. Fix its seed, mask or state"
    if subject.y.size and not np.isfinite(subject.y).any():
        return "forward gave no finite output"
    return ""


def _erratic(subject: Subject, rng: np.random.Generator) -> tuple[GradientReport, ...]:
    """The gradients that change, by far more than rounding, between equal calls of backward."""
    g = rng.uniform(0.5, 2, subject.y.size)
    claims = np.stack([subject.backward(g, subject.x) for _ in range(3)])
    reason = "equal calls of backward give different results, though forward repeats"
    evidence = "Look for a buffer that is not cleared, or a mask that is drawn again."
    return tuple(
        GradientReport(i, name, "fail", reason, evidence=evidence)
        for i, name, part in zip(subject.checked, subject.names, subject.parts, strict=True)
        if np.ptp(claims[:, part], axis=0).max(initial=0)
        > np.abs(claims[:, part]).max(initial=0.02) / 20
    )


def _setting(subject: Subject, request: Request, rng: np.random.Generator) -> Setting:
    """Draw the upstream gradients, and take the dtypes at their word."""
    # Signed, never near 0 or exactly 1, and short enough to be exact even in bfloat16.
    sizes = np.concatenate([np.arange(64, 120), np.arange(136, 256, 2)]) / 128
    first, second = (rng.choice(sizes, subject.y.size) for _ in range(2))
    second[second == first] /= 2
    first, second = (g * rng.choice((-1, 1), g.shape) for g in (first, second))
    if request.grad_outputs is not None:
        first = subject.upstream(request.grad_outputs)
    # The noise of one huge output would hide errors in all the rest, so the second turns it down.
    excess = np.frexp(subject.y / (typical(subject.y) or 1))[1]
    second = np.ldexp(second, -np.where(excess > 12, np.minimum(excess, 100), 0))
    upstreams = np.stack([first, -first, second, np.abs(first)]) * np.isfinite(subject.y)
    bits = bits_of([*subject.outputs, *subject.inputs])
    return Setting(subject, upstreams, bits, bits, rng)


def _with_real_precisions(setting: Setting) -> Setting:
    subject, rng = setting.subject, setting.rng
    if not (subject.x.size and subject.y.size):
        return setting
    forward = Meter(subject.probe, subject.output_parts, rng)
    bits = forward.find_bits(Point.at(subject.x, subject.parts), setting.forward_bits, tolerated=8)
    # Only g moves here: as x moves, a right backward may jump, and that is no rounding.
    backward = Meter(lambda g: subject.probe_backward(g, subject.x), subject.parts, rng)
    g = Point.at(setting.upstreams[2], subject.output_parts)
    return replace(setting, forward_bits=bits, backward_bits=backward.find_bits(g, bits))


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
    meter = Meter(lambda x: subject.probe_backward(g, x), subject.parts, setting.rng)
    bits = meter.find_bits(survey.point, setting.backward_bits)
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


def _report(survey: Survey) -> Report:
    setting = survey.setting
    gradients = tuple(retest(survey, judge(survey)))
    precisions = describe(setting.forward_bits), describe(setting.backward_bits)
    return Report(gradients, tuple(_notes(setting)), "", *precisions)


def _notes(setting: Setting) -> Iterator[Note]:
    subject, forward, backward = setting.subject, setting.forward_bits, setting.backward_bits
    if skipped := [i for i in subject.real_inputs if i not in subject.checked]:
        yield Topic.NO_GRADIENT.note(", ".join(subject.passes.names[i] for i in skipped))
    if left_out := int((~np.isfinite(subject.y)).sum()):
        yield Topic.NOT_FINITE.note(left_out, subject.y.size)
    if backward < 52:
        topic = Topic.PRECISION if forward == backward else Topic.PRECISIONS
        yield topic.note(describe(forward), describe(backward))
