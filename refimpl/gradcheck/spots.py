"""A quick look at a large case: plain differences at a few elements of each input.

The checker spends hundreds of passes on precision and noise before its first element, and this
spends two an element. So it may pass a case, but whatever it doubts is for the checker to judge.
"""

from collections.abc import Sequence

import numpy as np

from refimpl.core import Case

from .along import Along
from .precision import typical
from .report import GradientReport, Report

_SPOTS = 8  # among all the elements, and as many among those whose gradient is not 0
_STEP = 1e-6  # of the size of the input
_TOLERANCE = 1e-5  # of the size of its gradient


def spot_check(case: Case, positions: Sequence[int], backend: str, seed: int) -> Report | None:
    """A pass for these inputs, or None if some element is in doubt."""
    slots = case.slots.inputs
    reports = []
    for position in positions:
        with np.errstate(all="ignore"):
            reason = _agreement(case, position, backend, np.random.default_rng(seed))
        if reason is None:
            return None
        reports.append(
            GradientReport(position, slots[position].label, "pass", reason, sampled=True)
        )
    return Report(tuple(reports), ("the case is large, so only a few elements were nudged",))


def _agreement(case: Case, position: int, backend: str, rng: np.random.Generator) -> str | None:
    x = np.asarray(case.inputs[position], float)
    if not x.size:
        return None
    along = Along(case, position, np.float64, backend)
    claims = along.gradients(along.upstream, along.x)
    if not np.isfinite(claims).all():
        return None
    live = np.flatnonzero(claims)
    spots = {0, x.size - 1, *rng.choice(x.size, _SPOTS), *rng.choice(live, min(_SPOTS, len(live)))}
    usual_x, usual_claim = typical(x) or 1, typical(claims)
    worst, kinks = 0.0, 0
    for spot in spots:
        index = tuple(map(int, np.unravel_index(spot, x.shape)))
        left, right = along.choose(index).sides(_STEP * max(abs(x[index]), usual_x))
        claim = claims[index]
        allowed = _TOLERANCE * (abs(claim) + usual_claim)
        if abs(left - right) > 100 * allowed:
            kinks += 1
            gap = max(min(left, right) - claim, claim - max(left, right), 0)
        else:
            gap = abs(claim - (left + right) / 2)
        if not gap <= allowed:
            return None
        worst = max(worst, gap)
    if kinks > len(spots) / 2:  # one element at a time proves little where most are tied
        return None
    within = f", to within {worst:.1g}" if worst else ", exactly"
    on_kinks = f". {kinks} on a kink, between the slopes on its two sides" * bool(kinks)
    return f"sampled. {len(spots)} of {x.size:,} elements agree{within}{on_kinks}"
