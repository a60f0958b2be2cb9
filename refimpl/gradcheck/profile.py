"""Finite differences at one element, laid open: the function along it, and each step's secant.

The function is L(t) = Σ dy · (y(t) − y), where y(t) is the output with that one element set to t.
Its slope is the element's gradient.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from refimpl.core import Array, Case
from refimpl.core.arrays import is_float

from . import check_gradients
from .report import Element

STEPS = 10.0 ** -np.arange(0, 12.5, 0.5)  # in units of the element's scale
_POINTS = 41  # of the curve

Finding = Literal["agrees", "wrong", "kink", "inconclusive"]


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
    finding: Finding
    reason: str


def profile(case: Case, position: int, index: tuple[int, ...], backend: str = "numpy") -> Profile:
    """Of element `index` of input `position`, for the case's upstream gradients."""
    wide = _Along(case, position, index, np.float64, backend)
    x = wide.x
    scale = 10.0 ** round(np.log10(max(abs(x), 1))) if np.isfinite(x) else 1.0
    steps = scale * STEPS
    positions = x + 1.25 * scale * np.linspace(-1, 1, _POINTS)
    with np.errstate(all="ignore"):
        narrow = _Along(case, position, index, np.float32, backend)
        secants = {"float32": narrow.secants(steps), "float64": wide.secants(steps)}
        curve = np.array([wide.loss(t) for t in positions])
        finding, reason = _judge(wide, 1e-7 * scale)
    claim = float(wide.gradient(wide.upstream, x))
    return Profile(x, claim, positions, curve, steps, secants, finding, reason)


class _Along:
    """The layer as a function of one element."""

    def __init__(
        self, case: Case, position: int, index: tuple[int, ...], dtype: type, backend: str
    ) -> None:
        self._layer, self._backend = case.layer, backend
        self._position, self._index = position, index
        self._inputs: list[Array] = [
            a.astype(dtype) if a is not None and (is_float(a.dtype) or i == position) else a
            for i, a in enumerate(case.inputs)
        ]
        self.x = float(self._inputs[position][index])
        self.upstream = tuple(np.asarray(each, np.float64) for each in case.grad_outputs)
        self._y = self.outputs(self.x)

    def outputs(self, t: Array) -> tuple[Array, ...]:
        return self._layer.forward(*self._at(t), backend=self._backend).outputs

    def gradient(self, upstream: tuple[Array, ...], t: Array) -> Array:
        run = self._layer.forward(*self._at(t), backend=self._backend)
        wanted = [i == self._position for i in range(len(self._inputs))]
        gradients: Array = run.backward(*upstream, propagate_down=wanted)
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

    def _at(self, t: Array) -> list[Array]:
        self._inputs[self._position][self._index] = t
        return self._inputs


def _judge(along: _Along, small: float) -> tuple[Finding, str]:
    """The checker's own verdict, on this element alone."""
    if not np.isfinite(along.x):
        return "inconclusive", f"The element is {along.x}, so it cannot be nudged."
    finite = all(np.isfinite(each).all() for each in along.upstream)
    report = check_gradients(
        along.outputs, along.gradient, [np.array(along.x)],
        grad_outputs=along.upstream if finite else None,
    )  # fmt: skip
    if report.obstacle:
        return "inconclusive", _sentence(report.obstacle)
    (gradient,) = report.gradients
    if gradient.maps and gradient.maps.kinks:
        left, right = (along.loss(along.x + side * small) / (side * small) + 0 for side in (-1, 1))
        kink = f"A kink: the slope is {left:.4g} to the left and {right:.4g} to the right."
        if gradient.verdict == "pass":
            return "kink", f"{kink} Any value between them is valid for this element alone."
        if gradient.verdict == "fail":
            return "wrong", f"{kink} Even so, {gradient.reason.replace(' in 1 element', '')}."
    if gradient.verdict == "inconclusive" or gradient.worst is None:
        return "inconclusive", _sentence(gradient.reason)
    if gradient.verdict == "pass":
        return "agrees", _beside(gradient.worst)
    when = gradient.reason.partition("wrong")[2].lstrip(", ")
    return "wrong", _beside(gradient.worst) + f" That is {when}." * bool(when)


def _beside(element: Element) -> str:
    return (
        f"Backward gave {element.analytic:.8g}, and finite differences "
        f"{element.numeric:.8g} ± {element.error_bar:.1g}."
    )


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].rstrip('.')}."
