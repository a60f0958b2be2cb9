"""Finite differences at one element, laid open: the function along it, and each step's secant."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from refimpl.core import Array, Case, Run, Shape
from refimpl.core.arrays import is_float
from refimpl.diagnosis.wording import sentence

from . import check_gradients

STEPS = 10.0 ** -np.arange(0, 12.5, 0.5)  # in units of the element's scale
_POINTS = 41  # of the curve

Agreement = Literal["agrees", "wrong", "kink", "inconclusive"]


@dataclass(frozen=True)
class Secants:
    """For each step h, in one precision: L(x − h), L(x + h), and the slope between them."""

    below: Array
    above: Array
    slopes: Array


@dataclass(frozen=True)
class Profile:
    x: float
    claim: float  # what backward gave
    positions: Array
    curve: Array  # L at each position
    steps: Array
    secants: dict[str, Secants]  # in "float32" and in "float64"
    finding: Agreement
    reason: str


class _OneElement:
    """A layer as a function of one element: L(t) = Σ dy · (y(t) − y), whose slope is its gradient.

    It works on its own copy of the case, in `dtype`.
    """

    def __init__(self, case: Case, position: int, index: Shape, dtype: type, backend: str) -> None:
        self._forward = partial(case.layer.forward, backend=backend)
        self._position, self._index = position, index
        self._inputs: list[Array] = [
            a.astype(dtype) if a is not None and (is_float(a.dtype) or i == position) else a
            for i, a in enumerate(case.inputs)
        ]
        self.x = float(self._inputs[position][index])  # where the element really is
        self.upstream = tuple(np.asarray(each, np.float64) for each in case.grad_outputs)
        self._y = self.outputs(self.x)

    def outputs(self, t: Array) -> tuple[Array, ...]:
        return self._run(t).outputs

    def gradient(self, upstream: tuple[Array, ...], t: Array) -> Array:
        wanted = [i == self._position for i in range(len(self._inputs))]
        gradients: Array = self._run(t).backward(*upstream, propagate_down=wanted)
        return np.asarray(gradients[self._position][self._index])

    def loss(self, t: float) -> float:
        """Cells are subtracted before they are summed, so those that did not move add no noise."""
        try:
            outputs = self.outputs(t)
        except ValueError:  # outside the layer's domain
            return np.nan
        total = 0.0
        for g, y, moved in zip(self.upstream, self._y, outputs, strict=True):
            changed = (moved != y) & np.isfinite(y)
            total += float(g[changed] @ (moved[changed].astype(float) - y[changed].astype(float)))
        return total

    def secants(self, steps: Array) -> Secants:
        below, above = (np.array([self.loss(self.x + side * h) for h in steps]) for side in (-1, 1))
        return Secants(below, above, (above - below) / (2 * steps))

    def _run(self, t: Array) -> Run:
        self._inputs[self._position][self._index] = t
        return self._forward(*self._inputs)


def profile(case: Case, position: int, index: tuple[int, ...], backend: str = "numpy") -> Profile:
    """Of element `index` of input `position`, for the case's upstream gradients."""
    wide = _OneElement(case, position, index, np.float64, backend)
    x = wide.x
    scale = 10.0 ** round(np.log10(max(abs(x), 1))) if np.isfinite(x) else 1.0
    steps = scale * STEPS
    with np.errstate(all="ignore"):
        positions = x + 1.25 * scale * np.linspace(-1, 1, _POINTS)
        narrow = _OneElement(case, position, index, np.float32, backend)
        secants = {"float32": narrow.secants(steps), "float64": wide.secants(steps)}
        curve = np.array([wide.loss(t) for t in positions])
        finding, reason = _judge(wide, 1e-7 * scale)
    claim = float(wide.gradient(wide.upstream, x))
    return Profile(x, claim, positions, curve, steps, secants, finding, reason)


def _judge(one: _OneElement, small: float) -> tuple[Agreement, str]:
    """The checker's own verdict, on this element alone."""
    if not np.isfinite(one.x):
        return "inconclusive", f"The element is {one.x}, so it cannot be nudged."
    upstream = one.upstream if all(np.isfinite(dy).all() for dy in one.upstream) else None
    report = check_gradients(one.outputs, one.gradient, [np.array(one.x)], grad_outputs=upstream)
    if report.obstacle:
        return "inconclusive", sentence(report.obstacle)
    (gradient,) = report.gradients
    worst, finding = gradient.worst, gradient.finding
    if gradient.verdict == "inconclusive" or not (worst and gradient.maps):
        return "inconclusive", sentence(gradient.reason)
    if gradient.maps.kinks:
        left, right = (one.loss(one.x + step) / step + 0 for step in (-small, small))
        kink = f"A kink: the slope is {left:.4g} to the left and {right:.4g} to the right."
        if finding:
            return "wrong", f"{kink} Even so, {finding.describe(with_count=False)}."
        return "kink", f"{kink} Any value between them is valid for this element alone."
    measured = f"{worst.numeric:.8g} ± {worst.error_bar:.1g}"
    both = f"Backward gave {worst.analytic:.8g}, and finite differences {measured}."
    if not finding:
        return "agrees", both
    return "wrong", both + f" That is {finding.circumstances}." * bool(finding.circumstances)
