"""Finite differences at one element, laid open: the function along it, and each step's secant."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from refimpl.core import Array, Case

from . import check_gradients
from .along import Along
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
    wide = Along(case, position, np.float64, backend).choose(index)
    x = wide.x
    scale = 10.0 ** round(np.log10(max(abs(x), 1))) if np.isfinite(x) else 1.0
    steps = scale * STEPS
    with np.errstate(all="ignore"):
        positions = x + 1.25 * scale * np.linspace(-1, 1, _POINTS)
        narrow = Along(case, position, np.float32, backend).choose(index)
        secants = {"float32": _secants(narrow, steps), "float64": _secants(wide, steps)}
        curve = np.array([wide.loss(t) for t in positions])
        finding, reason = _judge(wide, 1e-7 * scale)
    claim = float(wide.gradient(wide.upstream, x))
    return Profile(x, claim, positions, curve, steps, secants, finding, reason)


def _secants(along: Along, steps: Array) -> Secants:
    below, above = (np.array([along.loss(along.x + side * h) for h in steps]) for side in (-1, 1))
    return Secants(below, above, (above - below) / (2 * steps))


def _judge(along: Along, small: float) -> tuple[Finding, str]:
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
        left, right = along.sides(small)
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
