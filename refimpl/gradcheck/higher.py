"""Second derivatives and forward mode. Each is put as a pair of passes, for the usual check."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refimpl.core import Array
from refimpl.core.arrays import FLOAT64
from refimpl.frameworks import Program

from .passes import Passes, passes_of
from .precision import Point
from .report import GradientReport
from .subject import is_real
from .upstreams import draw_upstream

_DIRECTIONS = 2  # for each input


def second_order(program: Program, places: Sequence[int], rng: np.random.Generator) -> Passes:
    """Backward as a function of the inputs and the upstream gradients, and its own backward."""
    upstream = draw_upstream(program.forward(*program.inputs), rng)
    return passes_of(program.differentiated(places, upstream))


def forward_mode(passes: Passes, places: Sequence[int], rng: np.random.Generator) -> Passes:
    """Forward as a function of how far each input has gone along a few random directions.

    The jvp along one of them is then a column of the Jacobian, so together they make a backward.
    A distance is counted from 1, where it is rounded as finely as the input that it moves.
    """
    directions = {i: _directions(passes.inputs[i], rng) for i in places}

    def moved(distances: Sequence[Any]) -> list[Any]:
        wide = all(distances[i].dtype == FLOAT64 for i in places)
        inputs = [a.astype(FLOAT64) if wide and is_real(a) else a for a in passes.inputs]
        for i, each in directions.items():
            step = each @ (distances[i].astype(FLOAT64) - 1)
            inputs[i] = np.asarray(inputs[i].astype(FLOAT64) + step, inputs[i].dtype)
        return inputs

    def backward(upstream: Sequence[Array], *distances: Any) -> list[Array | None]:
        inputs, slopes = moved(distances), list[Any]([None] * len(distances))

        def slope(j: int, moving: Sequence[int]) -> float:
            tangents = {i: np.array(directions[i][..., j], inputs[i].dtype) for i in moving}
            return float(sum(map(_project, upstream, passes.jvp(tangents, *inputs))))

        for i in places:
            slopes[i] = np.array([slope(j, [i]) for j in range(_DIRECTIONS)])
        # A jvp may drop a term only when several inputs move. So one slope is what the rest leave.
        first, *others = places
        slopes[first][0] = slope(0, places) - sum(slopes[i][0] for i in others)
        return slopes

    ones = [
        np.ones(_DIRECTIONS, a.dtype) if i in places else None for i, a in enumerate(passes.inputs)
    ]
    return Passes(lambda *t: passes.forward(*moved(t)), backward, ones, passes.names, True)


def as_jvp(report: GradientReport) -> GradientReport:
    """Its elements are directions, so only what holds for the whole of it is kept."""
    reason, worst = report.reason, report.worst
    if report.verdict == "pass":
        reason = f"it agrees along {_DIRECTIONS} random directions"
    if report.verdict == "fail" and worst:
        found = f"it gave {worst.analytic:.6g}, and finite differences {worst.numeric:.6g}"
        reason = f"wrong along a random direction: {found} ± {worst.error_bar:.1g}"
    plain = GradientReport(report.index, report.name, report.verdict, reason, of="jvp along")
    if report.cause in ("sign", "scale", "non-finite"):
        return replace(
            plain, cause=report.cause, evidence=report.evidence.replace("gradient", "jvp")
        )
    return plain


def _directions(array: Array, rng: np.random.Generator) -> Array:
    """Along a new last axis. Each element moves in proportion to its size."""
    own = Point.at(array.astype(FLOAT64).ravel(), [slice(None)]).own.reshape(*array.shape, 1)
    shape = (*array.shape, _DIRECTIONS)
    steps = own * rng.uniform(0.5, 1, shape) * rng.choice((-1, 1), shape)
    return steps.astype(array.dtype).astype(FLOAT64)


def _project(upstream: Array, tangent: Array) -> float:
    """Where the upstream gradient is 0, the output was left out."""
    weights = upstream.astype(FLOAT64)
    return float(np.sum(weights * tangent.astype(FLOAT64), where=weights != 0))
