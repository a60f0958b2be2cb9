"""Naming the cause of a wrong gradient.

Each cause is a hypothesis that must fit every measured element, for every upstream gradient.
They are tried from the most specific on. No cause is better than a wrong one, so a pattern that
has no name is still described, but with the cause left empty.
"""

from ..survey import Survey
from .order import other_input, rearranged
from .regions import localized
from .sums import not_accumulated
from .symptoms import Diagnosis, Symptoms
from .values import non_finite, scaled, upstream_fault

__all__ = ["Diagnosis", "Symptoms", "diagnose", "upstream_fault"]


def diagnose(survey: Survey, k: int, names: list[str]) -> Diagnosis:
    symptoms = Symptoms(survey, k, names)
    hypotheses = (
        non_finite, upstream_fault, scaled, rearranged, not_accumulated, localized, other_input,
    )  # fmt: skip
    return next((found for test in hypotheses if (found := test(symptoms))), Diagnosis())
