"""What the hypotheses are given, and what they answer."""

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
        self.measured = np.flatnonzero(self.known.all(axis=0))

    def _shaped(self, table: Array) -> Array:
        return table[JUDGED, self.part].reshape(3, *self.shape)

    def explains(self, factor: float = 1, sources: Array | None = None) -> bool:
        """Whether the claims are the true gradient times `factor`, and in another order.

        `sources` has, for each of `self.measured`, the flat index at which its value would then
        have landed, or -1 if it was lost.
        """
        sources = self.measured if sources is None else sources
        here, there = self.measured[sources >= 0], sources[sources >= 0]
        tables = self.claims, self.slack, self.numeric, self.bars
        claims, slack, numeric, bars = (table.reshape(3, -1) for table in tables)
        allowed = bars[:, here] + slack[:, there] / abs(factor)
        agrees = np.abs(claims[:, there] / factor - numeric[:, here]) <= allowed
        # A match counts only if the error bars were narrow enough to refuse other values.
        sharp = (np.abs(numeric[:, here]) > 2 * allowed).any(axis=0)
        return bool(agrees.all() and (sharp & self.wrong.ravel()[here]).any())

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
