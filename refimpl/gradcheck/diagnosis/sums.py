"""A sum of which only one term survives."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ..survey import Survey
from .symptoms import Diagnosis, Symptoms


def not_accumulated(s: Symptoms) -> Diagnosis | None:
    """The gradient is a sum over output cells. Does the claim equal just one term of that sum?"""
    survey = s.survey
    wrong = s.part.start + np.flatnonzero(s.wrong)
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
    return Diagnosis(
        "not-accumulated",
        f"Where several contributions should add, it holds only that of {term}. "
        "Look for = in place of +=, or += with repeated indices.",
    )


def _matching_terms(survey: Survey, i: int) -> Iterator[tuple[tuple[int, ...] | None, str]]:
    """The ways to split element i's gradient into terms, one of which equals the claim."""
    slopes, subject = survey.column(i), survey.subject
    rows = (0, 2)  # two independent upstreams must match in the same place
    terms = [subject.outputs_of(survey.upstreams[row] * slopes.value) for row in rows]
    for o, shape in enumerate(subject.output_shapes):
        long = [axis for axis, n in enumerate(shape) if n > 1][:6]
        for kept in (c for count in range(len(long) + 1) for c in combinations(long, count)):
            summed = tuple(axis for axis in range(len(shape)) if axis not in kept)
            hits = np.all(
                [
                    np.abs(term[o].sum(axis=summed) - survey.claims[row, i])
                    <= survey.bars[row, i] + survey.slack[row, i]
                    for row, term in zip(rows, terms, strict=True)
                ],
                axis=0,
            )
            if hits.any():
                index = iter(np.argwhere(hits)[0])
                where = ", ".join(str(next(index)) if a in kept else ":" for a in range(len(shape)))
                output = "output" if len(terms[0]) == 1 else f"output {o}"
                yield (kept or None), f"{output}[{where}]" if kept else output
