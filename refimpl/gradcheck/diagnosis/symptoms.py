"""What the hypotheses are given, and what they answer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from refimpl.core import Array

from ..survey import JUDGED, Survey


@dataclass(frozen=True)
class Diagnosis:
    cause: str = ""
    evidence: str = ""


class Symptoms:
    """What a survey found for one input, in that input's shape."""

    def __init__(self, survey: Survey, k: int, names: list[str]) -> None:
        self.survey, self.k, self.names = survey, k, names
        self.part, self.shape = survey.point.parts[k], survey.subject.shapes[k]
        self.claims, self.slack = self._shaped(survey.claims), self._shaped(survey.slack)
        self.numeric, self.bars = self._shaped(survey.numeric), self._shaped(survey.bars)
        self.wrong = survey.wrong()[self.part].reshape(self.shape)
        self.known = np.isfinite(self.bars)

    def _shaped(self, table: Array) -> Array:
        return table[JUDGED, self.part].reshape(3, *self.shape)

    def explains(self, repair: Callable[[Array], Array]) -> bool:
        """Whether this change to the claims makes them right. It may leave a few cells NaN."""
        repaired, slack = repair(self.claims), np.abs(repair(self.slack))
        compared = self.known & ~np.isnan(repaired)
        allowed = self.bars + slack
        # A match counts only if the error bars were narrow enough to refuse other values.
        sharp = compared & (np.abs(self.numeric) > 2 * allowed)
        agrees = np.abs(repaired - self.numeric) <= allowed
        return bool(agrees[compared].all() and (sharp.any(axis=0) & self.wrong).any())

    def region_is_clean(self, region: Array) -> bool:
        """Right, and not merely for lack of any gradient or of narrow error bars there."""
        excess = np.abs(self.claims - self.numeric)[:, self.wrong]
        evidence = self.known & region & (np.abs(self.numeric) > self.bars)
        if not (excess.size and evidence.any()):
            return False
        allowed = min(
            np.median(row[where])
            for row, where in zip(self.bars + self.slack, evidence, strict=True)
            if where.any()
        )
        stark = np.median(np.nanmax(excess, axis=0)) > 3 * allowed
        return bool(stark) and self.survey.clean(self.k, region.ravel())
