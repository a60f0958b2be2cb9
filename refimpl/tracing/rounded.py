"""A number that knows how far rounding may have moved it.

The value is computed in float64. Beside it runs the error that a right program would make in a
coarser arithmetic: each operation passes on the errors of its operands, and adds its own.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from math import hypot, inf, sqrt
from typing import Any

import numpy as np

from .arithmetic import MARGIN, Arithmetic

_FUNCTION = 3.0  # exp, tanh and the like are good to a few units in the last place
_DRIFT = 1 / 200  # equal terms round the same way each time, so their errors add up in line


@dataclass
class Rounding:
    """What the numbers of one run share."""

    arithmetic: Arithmetic
    flips: int = 0  # how often to take the other branch where rounding could decide
    doubts: int = 0  # how many such comparisons there have been
    stored_additions: int = 0  # for the pass that is running


class Rounded:
    """`inherited` is the error of a sum's terms, and `error` adds that of summing them.

    That part is worked out from the terms as a whole, so that it holds for any order of adding.
    """

    __slots__ = ("additions", "heft", "inherited", "rounding", "value")

    def __init__(
        self, rounding: Rounding, value: float, error: float, additions: int = 0, heft: float = 0.0
    ) -> None:
        self.rounding = rounding
        self.value = value
        self.inherited = error
        self.additions = additions
        self.heft = heft  # the root sum of squares of a sum's terms

    @property
    def error(self) -> float:
        additions = self.additions
        if not additions:
            return self.inherited
        arithmetic, value = self.rounding.arithmetic, self.value
        if self.heft * additions > arithmetic.largest:
            return inf
        partial = hypot(value, self.heft)
        stored = arithmetic.step * sqrt(min(additions - 1, self.rounding.stored_additions) / 2)
        return hypot(
            self.inherited,
            arithmetic.step * value,
            stored * partial,
            arithmetic.fine * sqrt(additions) * partial,
            arithmetic.fine * additions * sqrt(_DRIFT) * value,
        )

    def _lift(self, other: Any) -> "Rounded":
        """An option or a constant. Its own rounding is within the margin of the next step."""
        return Rounded(self.rounding, float(other), 0.0)

    def _result(self, value: float, carried: float, other: "Rounded") -> "Rounded":
        """The result of one operation, whose operands' errors moved it by `carried`."""
        arithmetic = self.rounding.arithmetic
        if abs(value) < arithmetic.largest and carried < inf:
            error = hypot(carried, arithmetic.step * value, arithmetic.tiny)
            return Rounded(self.rounding, value, error)
        return self._extreme(value, other, overflows=carried == inf)

    def _extreme(self, value: float, other: "Rounded", overflows: bool = False) -> "Rounded":
        """What follows from an infinity or NaN is exact. What may overflow is anyone's guess."""
        ordinary = math.isfinite(self.value) and math.isfinite(other.value)
        exact = not self.error and not other.error and 0 in (self.value, other.value)
        lost = inf in (self.error, other.error) or (ordinary and (overflows or not exact))
        return Rounded(self.rounding, value, inf if lost else 0.0)

    def __add__(self, other: Any) -> "Rounded":
        if type(other) is not Rounded:
            other = self._lift(other)
        a, b = self.value, other.value
        if not a and not self.inherited and not self.additions:
            return other  # type: ignore[no-any-return]
        if not b and not other.inherited and not other.additions:
            return self
        value, arithmetic = a + b, self.rounding.arithmetic
        if not abs(value) < arithmetic.largest:
            return self._extreme(value, other)
        return Rounded(
            self.rounding,
            value,
            hypot(self.inherited, other.inherited, arithmetic.fine * value),
            self.additions + other.additions + 1,
            hypot(self.heft or a, other.heft or b),
        )

    def __neg__(self) -> "Rounded":
        return Rounded(self.rounding, -self.value, self.inherited, self.additions, self.heft)

    def __sub__(self, other: Any) -> "Rounded":
        if other is self and self.inherited < inf:  # a score less the peak, which it is
            return Rounded(self.rounding, self.value - self.value, 0.0)
        return (self.closed() + -other.closed()) if type(other) is Rounded else self + -other

    def closed(self) -> "Rounded":
        """A sum that is finished, and rounded, before anything else is done with it."""
        return Rounded(self.rounding, self.value, self.error) if self.additions else self

    def __rsub__(self, other: Any) -> "Rounded":
        return self._lift(other) - self

    def __mul__(self, other: Any) -> "Rounded":
        if type(other) is not Rounded:
            other = self._lift(other)
        a, b = self.value, other.value
        ea = self.error if self.additions else self.inherited
        eb = other.error if other.additions else other.inherited
        carried = hypot(ea * b, eb * a, MARGIN * ea * eb) if ea or eb else 0.0
        if not carried and not (a and b):
            return Rounded(self.rounding, a * b, 0.0)
        if (math.isinf(a) and MARGIN * eb > abs(b)) or (math.isinf(b) and MARGIN * ea > abs(a)):
            return Rounded(self.rounding, a * b, inf)  # infinity times what may have either sign
        return self._result(a * b, carried, other)

    def __truediv__(self, other: Any) -> "Rounded":
        if type(other) is not Rounded:
            if other and math.isfinite(self.value):
                return self._result(self.value / other, self.error / abs(other), self)
            other = self._lift(other)
        value, spread = _ieee(operator.truediv, self.value, other.value), other.error
        least = abs(other.value) - MARGIN * spread
        if least <= 0:
            return self._extreme(value, other, overflows=spread > 0)
        return self._result(value, hypot(self.error, value * spread) / least, other)

    def __rtruediv__(self, other: Any) -> "Rounded":
        return self._lift(other) / self

    def __pow__(self, other: Any) -> "Rounded":
        if type(other) is Rounded:
            return (other * self.log()).exp()
        if other == 2:
            value, error = self.value, self.error
            if not (value or error):
                return self
            return self._result(value * value, error * (2 * abs(value) + MARGIN * error), self)
        # Done as exp(other · log x), it loses digits in proportion to that exponent.
        size = abs(other * math.log(abs(self.value))) if 0 < abs(self.value) < inf else 0.0
        if other < 0 and 0 < abs(self.value) <= MARGIN * self.error:
            return Rounded(self.rounding, _ieee(math.pow, self.value, other), inf)
        return self.through(lambda x: math.pow(x, other), np.power(self.value, other), size)

    def __rpow__(self, other: Any) -> "Rounded":
        return (self * math.log(other)).exp()

    __radd__ = __add__
    __rmul__ = __mul__

    def __abs__(self) -> "Rounded":
        return -self if self.value < 0 else self

    def through(
        self,
        function: Callable[[float], float],
        value: float,
        loss: float = 0.0,
        floor: float = 0.0,
    ) -> "Rounded":
        """`value`, which is a function of this number. `floor` is an absolute error of its own.

        The function is tried at both ends of the margin: its slope says little of a large error.
        """
        value, error, fine = float(value), self.error, self.rounding.arithmetic.fine
        moved = 0.0
        if 0 < error < inf:
            # Over too short a reach, the function's own rounding would hide its slope.
            reach = max(MARGIN * error, 1e-9 * abs(self.value))
            for end in (self.value - reach, self.value + reach):
                try:
                    moved = max(moved, abs(function(end) - value) * (error / reach))
                except OverflowError:
                    moved = inf
                except ValueError:  # outside its domain, where the true operand cannot be
                    moved = max(moved, abs(value))
        own = fine * (_FUNCTION + loss) * value
        return self._result(value, inf if error == inf else hypot(moved, own, floor), self)

    # NumPy calls these by name, for np.exp(number) and for arrays of such numbers.

    def exp(self) -> "Rounded":
        loss = abs(self.value) / 2 if math.isfinite(self.value) else 0.0  # as 2 ** (x · log2 e)
        return self.through(math.exp, np.exp(self.value), loss)

    def log(self) -> "Rounded":
        if 0 < self.value <= MARGIN * self.error:
            return Rounded(self.rounding, math.log(self.value), inf)
        return self.through(math.log, np.log(self.value), floor=self.rounding.arithmetic.fine)

    def sqrt(self) -> "Rounded":
        return self.through(math.sqrt, np.sqrt(self.value))

    def tanh(self) -> "Rounded":
        """Often built from exp, and then good to some units of 1, not of its own size."""
        return self.through(math.tanh, math.tanh(self.value), floor=self.rounding.arithmetic.fine)

    def _compare(self, relation: Callable[[float, float], bool], other: Any) -> bool:
        if type(other) is not Rounded:
            other = self._lift(other)
        answer = relation(self.value, other.value)
        if other is not self and abs(self.value - other.value) < MARGIN * (
            self.error + other.error
        ):
            self.rounding.doubts += 1
            return answer != (self.rounding.doubts <= self.rounding.flips)
        return answer

    def __lt__(self, other: Any) -> bool:
        return self._compare(operator.lt, other)

    def __le__(self, other: Any) -> bool:
        return self._compare(operator.le, other)

    def __gt__(self, other: Any) -> bool:
        return self._compare(operator.gt, other)

    def __ge__(self, other: Any) -> bool:
        return self._compare(operator.ge, other)

    def __eq__(self, other: Any) -> bool:
        return self._compare(operator.eq, other)

    def __bool__(self) -> bool:
        return self != 0


def _ieee(operation: Callable[[Any, Any], Any], a: float, b: float) -> float:
    """Python raises where the loops, on NumPy's numbers, get an infinity or NaN."""
    try:
        return float(operation(a, b))
    except ArithmeticError:
        return float(operation(np.float64(a), b))
