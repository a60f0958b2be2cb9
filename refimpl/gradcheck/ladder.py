"""The slope of forward along one direction, with an error bar, and no step size to tune.

Small steps drown in rounding noise, and large ones in curvature. Where the best one lies differs
from one output cell to the next, so each cell climbs a ladder of steps and stops by itself.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from refimpl.core import Array

SIGMAS = 6  # an error bar is this many standard deviations


@dataclass(frozen=True)
class Line:
    """Forward along a line: `at(0)` is y, whose cells have the rounding noise `sigma`."""

    at: Callable[[float], Array]
    y: Array
    sigma: Array
    bits: int

    def rung(self, step: float) -> "Rung":
        up, down = self.at(step) - self.y, self.at(-step) - self.y
        travel = np.abs(up) + np.abs(down)
        noise = self.sigma + 2.0 ** -(self.bits + 3) * travel  # larger values, larger last bits
        return Rung((up - down) / (2 * step), (up + down) / step, travel / step, noise / step)


@dataclass(frozen=True)
class Rung:
    """What one step tells of each cell."""

    slope: Array  # the central difference
    bend: Array  # the slope to the right, less that to the left
    steepness: Array  # the sizes of those two, added
    noise: Array


@dataclass(frozen=True)
class Slopes:
    """The slope of each output cell."""

    value: Array
    error: Array  # one standard deviation; infinite where there is no slope
    drift: Array  # the signed part of the error, which need not cancel between cells
    kinked: Array

    def project(self, upstreams: Array) -> tuple[Array, Array]:
        """For each upstream gradient g, the slope of g · y and its error bar."""
        moving = (self.value != 0) | (self.drift != 0) | self.kinked
        # Most cells that never moved do not depend on this direction, so only the worst counts.
        hidden = (np.abs(upstreams) * np.where(moving, 0, self.error)).max(axis=1, initial=0)
        errors = root_sum_square(upstreams.compress(moving, axis=1) * self.error[moving])
        bars = SIGMAS * np.hypot(np.hypot(errors, hidden), upstreams @ self.drift)
        return upstreams @ self.value, np.where(np.isnan(bars), np.inf, bars)


def root_sum_square(rows: Array) -> Array:
    largest = np.abs(rows).max(axis=-1, initial=0)
    unit = np.where(np.isfinite(largest) & (largest > 0), largest, 1)
    return unit * np.sqrt(((rows / unit[..., None]) ** 2).sum(axis=-1))


def _straight(lower: Rung, upper: Rung, ratio: int) -> Array:
    """The cells that respond clearly, and as a parabola would."""
    misfit = np.abs(lower.slope - upper.slope) + np.abs(ratio * lower.bend - upper.bend) / ratio
    return (upper.steepness > 24 * upper.noise) & (misfit < upper.steepness / 5)


def climb(line: Line, first: float, scale: float) -> Slopes:
    """Try steps from `first` up, and keep each cell's best estimate.

    `scale` is the size of the values that move. Forward is expected to curve on that scale, or on
    that of 1, so larger steps are believed only while some cell shows that it is still straight.
    """
    ratio, patience = (2, 4) if line.bits <= 10 else (4, 100)  # half precision has few rungs
    surplus = np.ones(line.y.shape)
    value, drift = np.zeros(line.y.shape), np.zeros(line.y.shape)
    error = np.full(line.y.shape, np.inf)
    kinked = np.zeros(line.y.shape, bool)
    rungs = deque((line.rung(first * ratio**k) for k in range(3)), maxlen=3)
    step = first * ratio**2

    # At a jump or a cusp, the smaller the step the steeper the slope: there is none to find.
    low, _, high = rungs
    climbing = ~((low.steepness > 3 * high.steepness) & (low.steepness > 100 * low.noise))
    while True:
        low, middle, high = rungs
        # Richardson: the error of a central difference grows as step², so two steps cancel it.
        estimate = low.slope + (low.slope - middle.slope) / (ratio**2 - 1)
        rival = middle.slope + (middle.slope - high.slope) / (ratio**2 - 1)
        # Curvature's share of the bend grows as the step. What is left is a jump in slope.
        jump = np.abs(ratio * low.bend - middle.bend) / (ratio - 1)
        disagreement = (rival - estimate) / ratio**2
        unexplained = np.hypot(disagreement, jump / 4)
        # Larger steps help only against noise. Once anything else shows, they can only mislead.
        stopped = climbing & ~(unexplained < patience * low.noise)
        # A little too much may be noise that the first measurement missed, so it counts as noise.
        beyond = np.where(unexplained > 4 * low.noise, unexplained / low.noise, 1)
        surplus = np.fmax(surplus, beyond)
        total = np.hypot(surplus * low.noise, unexplained)
        total = np.where(stopped, np.hypot(unexplained, (rival - estimate) / 2), total)

        modest = step <= ratio**2 * max(scale, 1) / 2
        believed = modest or _straight(middle, high, ratio)[climbing].any()
        better = climbing & (total < error) & (believed | (high.steepness == 0))
        value = np.where(better, estimate, value)
        drift = np.where(better, disagreement, drift)
        error = np.where(better, total, error)
        # Half precision needs steps so large that a mere curve bends a weak cell as a kink would.
        yardstick = 2 * low.steepness.max(initial=0) if line.bits <= 10 else low.steepness
        kinked |= stopped & (jump > 8 * low.noise) & (jump > yardstick / 20)
        climbing &= ~stopped
        # A weak cell may curve unseen beneath its noise, so it follows the strong ones.
        if stopped.any() and step > scale / 16:
            climbing &= high.steepness == 0

        enough = max(error[~climbing].max(initial=0) / 30, 1e-9 * np.abs(value).max(initial=0))
        if step >= 16 * max(scale, 1) or error[climbing].max(initial=0) <= enough:
            felt = error > 1e-4 * np.abs(value).max(initial=0)  # or else small steps got past it
            return Slopes(value, error, drift, kinked & felt)
        step *= ratio
        rungs.append(line.rung(step))
