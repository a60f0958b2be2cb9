"""Naming the cause of a wrong gradient, with the hypotheses that only a survey can test."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from refimpl.core import Array
from refimpl.diagnosis import Diagnosis, Mismatch, order, regions, values
from refimpl.diagnosis.wording import name_axes

from .survey import JUDGED, MOST_LOCATED, POSITIVE, Survey


class SurveyMismatch(Mismatch):
    """What a survey found for input k."""

    def __init__(self, survey: Survey, k: int) -> None:
        subject = survey.subject
        self.survey, self.k, self.part = survey, k, subject.parts[k]
        shape = subject.shapes[k]
        tables = survey.claims, survey.numeric, survey.bars, survey.slack
        got, truth, bars, slack = (each[JUDGED, self.part].reshape(3, *shape) for each in tables)
        super().__init__(got, truth, bars, slack, survey.wrong()[self.part].reshape(shape))
        self.x, self.leeway = survey.point.values[self.part].reshape(shape), slack.sum(axis=0)
        self.inputs = list(zip(subject.names, subject.shapes, strict=True))
        self.outputs = subject.output_shapes
        self.most_found = MOST_LOCATED if k in survey.directions else 0

    def rerun(self, factor: int) -> Array:
        if factor == -1:
            return self.got[1]
        g, x = factor * self.survey.upstreams[0], self.survey.point.values
        return self.survey.subject.backward(g, x)[self.part].reshape(self.shape)

    def right_for_positive(self) -> bool:
        return not self.survey.wrong(POSITIVE)[self.part].any()

    def right_in(self, region: Array) -> bool:
        return super().right_in(region) and self.survey.clean(self.k, region.ravel())


def diagnose(survey: Survey, k: int) -> Diagnosis:
    m = SurveyMismatch(survey, k)
    return (
        values.non_finite(m)
        or values.only_zeros(m)
        or values.upstream_fault(m)
        or values.scaled(m)
        or _symmetric(m)
        or order.rearranged(m)
        or _not_accumulated(m)
        or regions.localized(m)
        or _other_input(m)
        or Diagnosis()
    )


def _symmetric(m: SurveyMismatch) -> Diagnosis | None:
    """Is it right as long as a symmetric matrix stays symmetric, as Cholesky's gradient is?"""
    if m.x.ndim < 2 or m.shape[-1] != m.shape[-2] or not np.allclose(m.x, m.x.swapaxes(-1, -2)):
        return None
    survey, cells = m.survey, np.arange(m.part.start, m.part.stop).reshape(m.shape)
    own, mirror = cells.ravel()[m.measured], cells.swapaxes(-1, -2).ravel()[m.measured]
    survey.measure(mirror)
    excess, allowed = (survey.claims - survey.numeric)[JUDGED], (survey.bars + survey.slack)[JUDGED]
    if not (
        np.abs(excess[:, own] + excess[:, mirror]) <= allowed[:, own] + allowed[:, mirror]
    ).all():
        return None
    return Diagnosis(
        "",
        "It is right for symmetric changes, which move [i, j] and [j, i] together. If the matrix "
        "is always symmetric, that is enough: check the function of (x + xᵀ) / 2.",
    )


def _other_input(m: SurveyMismatch) -> Diagnosis | None:
    """Does backward misread another input, such as a kernel that it should have flipped?"""
    survey, subject = m.survey, m.survey.subject
    for k, (part, shape) in enumerate(zip(subject.parts, subject.shapes, strict=True)):
        array = survey.point.values[part].reshape(shape)
        last = tuple(range(len(shape)))[-2:]
        readings = {f"reversed along {name_axes(last)}": np.flip(array, last)} if last else {}
        for a, b in combinations(range(len(shape)), 2):
            if shape[a] == shape[b] > 1:
                readings[f"with {name_axes((a, b))} swapped"] = array.swapaxes(a, b)
        for how, reading in readings.items() if k != m.k else ():
            x = survey.point.values.copy()
            x[part] = reading.ravel()
            claims = [subject.probe_backward(g, x)[m.part] for g in survey.upstreams[JUDGED]]
            gaps = np.abs(np.reshape(claims, m.got.shape) - m.truth)
            if (gaps <= m.bars + m.slack)[m.known].all():
                name = subject.names[k]
                return Diagnosis("", f"Backward would be right if it read {name} {how}.")
    return None


def _not_accumulated(m: SurveyMismatch) -> Diagnosis | None:
    """The gradient is a sum over output cells. Does the claim equal just one term of that sum?"""
    survey = m.survey
    wrong = m.part.start + np.flatnonzero(m.wrong)
    # The last term may well be zero, but a zero has many other causes and proves nothing.
    candidates = wrong[np.abs(survey.claims[0, wrong]) > 4 * survey.slack[0, wrong]]
    if not candidates.size:
        return None
    shared = None
    for i in survey.setting.rng.permutation(candidates)[:6]:
        matches = dict(_matching_terms(survey, i))
        shared = matches if shared is None else {k: v for k, v in shared.items() if k in matches}
        if not shared:
            return None
    term = next(iter((shared or {}).values()))
    evidence = f"Where several contributions should add, it holds only that of {term}."
    advice = "Look for = in place of +=, or += with repeated indices."
    return Diagnosis("not-accumulated", f"{evidence} {advice}")


def _matching_terms(survey: Survey, i: int) -> Iterator[tuple[tuple[int, ...] | None, str]]:
    """The ways to split element i's gradient into terms, one of which equals the claim."""
    slopes, subject = survey.column(i), survey.subject
    rows = [0, 2]  # two independent upstreams must match in the same place
    terms = [subject.outputs_of(survey.upstreams[row] * slopes.value) for row in rows]
    allowed = survey.bars[rows, i] + survey.slack[rows, i]
    for o, shape in enumerate(subject.output_shapes):
        long = [axis for axis, n in enumerate(shape) if n > 1][:6]
        for kept in (c for count in range(len(long) + 1) for c in combinations(long, count)):
            summed = tuple(axis for axis in range(len(shape)) if axis not in kept)
            sums = np.stack([term[o].sum(axis=summed) for term in terms], axis=-1)
            hits = (np.abs(sums - survey.claims[rows, i]) <= allowed).all(axis=-1)
            if hits.any():
                index = iter(np.argwhere(hits)[0])
                where = ", ".join(str(next(index)) if a in kept else ":" for a in range(len(shape)))
                output = "output" if len(terms[0]) == 1 else f"output {o}"
                yield (kept or None), f"{output}[{where}]" if kept else output
