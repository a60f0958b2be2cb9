"""A wrong result beside the truth: all that a hypothesis is given, wherever the truth came from."""

from collections.abc import Sequence

import numpy as np

from refimpl.core import Array, Direction, Shape


class Mismatch:
    """Each table has a row for each upstream gradient that was tried, in the result's shape.

    A right result is within `bars + slack` of the truth. The bars belong to the truth, and are not
    finite where it is unknown. The slack is the result's own rounding.
    A subclass overrides what it knows of the rest, and the experiments that it can make.
    """

    direction: Direction = "backward"
    x: Array  # the input that this is the gradient of. NaN, for an output
    leeway: Array  # how far two runs that should agree may differ
    inputs: Sequence[tuple[str, Shape]] = ()  # a wrong factor may count something in these
    outputs: Sequence[Shape] = ()
    witnesses = 1  # how many different wrong values a factor or an order must explain
    suspected = False  # whether a richer case has shown the cause, so that it need only fit here
    most_found = 0  # the wrong elements that a search can find, if not all were measured

    def __init__(self, got: Array, truth: Array, bars: Array, slack: Array, wrong: Array) -> None:
        self.got, self.truth, self.bars, self.slack, self.wrong = got, truth, bars, slack, wrong
        self.shape: Shape = wrong.shape
        self.known = np.isfinite(bars)
        self.measured = np.flatnonzero(self.known.all(axis=0))

    @property
    def truth_name(self) -> str:
        return "the true gradient" if self.direction == "backward" else "the truth"

    def rerun(self, factor: int) -> Array | None:
        """The result for `factor` times the first upstream gradient, if it can be had."""
        return None

    def right_for_positive(self) -> bool | None:
        """Whether it is right for an upstream gradient with no signs, if that was tried."""
        return None

    def right_in(self, region: Array) -> bool:
        return not (self.wrong & region).any()

    def explains(self, factor: float = 1, sources: Array | None = None) -> bool:
        """Whether the result is the truth times `factor`, and in another order.

        `sources` has, for each of `self.measured`, the flat index at which its value would then
        have landed, or -1 if it was lost.
        """
        sources = self.measured if sources is None else sources
        here, there = self.measured[sources >= 0], sources[sources >= 0]
        tables = self.got, self.slack, self.truth, self.bars
        got, slack, truth, bars = (table.reshape(len(table), -1) for table in tables)
        allowed = bars[:, here] + slack[:, there] / abs(factor)
        if not (np.abs(got[:, there] / factor - truth[:, here]) <= allowed).all():
            return False
        # A match counts only if the error bars were narrow enough to refuse other values.
        telling = (np.abs(truth[:, here]) > 2 * allowed).any(axis=0) & self.wrong.ravel()[here]
        return len(np.unique(truth[0, here[telling]])) >= (1 if factor == -1 else self.witnesses)
