"""Numbers that remember how they were made. Together they are the graph of a pass."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from refimpl.core import Array, Shape, Slot

Line: TypeAlias = tuple[str, int]  # a file, and a line number in it
Conditions: TypeAlias = tuple["Condition", ...]

RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


class Notes:
    """The conditions that were tested and belong to no statement yet. One for each run."""

    def __init__(self) -> None:
        self.pending: list[Condition] = []
        self.count = 0

    def add(self, symbol: str, holds: bool, *operands: "Node") -> "Condition":
        condition = Condition(self, holds, operands, symbol)
        condition.serial = self.count = self.count + 1
        self.pending.append(condition)
        return condition

    def take(self) -> Conditions:
        taken = tuple(self.pending)
        self.pending.clear()
        return taken

    def lift(self, number: Any, name: str = "") -> "Node":
        if isinstance(number, Node):
            return number
        plain = number.item() if isinstance(number, np.generic | np.ndarray) else number
        return Constant(self, plain, (), name)


def ieee(operation: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Python raises, or goes complex, where the loops get an infinity or NaN from NumPy."""
    try:
        result = operation(a, b)
    except ArithmeticError:
        result = None
    return result if isinstance(result, int | float) else float(operation(np.float64(a), b))


def _binary(symbol: str, operation: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def left(self: "Node", other: Any) -> Any:
        if not isinstance(other, Node):
            if not isinstance(other, NUMBERS):
                return NotImplemented
            other = self.notes.lift(other)
        value = ieee(operation, self.value, other.value)
        return Operation(self.notes, value, (self, other), symbol, self.varies or other.varies)

    def right(self: "Node", other: Any) -> Any:
        return left(self.notes.lift(other), self) if isinstance(other, NUMBERS) else NotImplemented

    return left, right


def _is_extreme(value: float) -> bool:
    return value != 0 and not 1e-200 < abs(value) < 1e200


def _comparison(symbol: str) -> Any:
    def compare(self: "Node", other: Any) -> Any:
        if not isinstance(other, (Node, *NUMBERS)):
            return NotImplemented
        other = self.notes.lift(other)
        holds = RELATIONS[symbol](self.value, other.value)
        # That a number is below infinity, or that an option is not 0, explains nothing.
        limit = any(not side.varies and _is_extreme(side.value) for side in (self, other))
        if (self.varies or other.varies) and (not limit or self.value == other.value):
            self.notes.add(symbol, holds, self, other)
        return holds

    return compare


class Node:
    """`text` is an operation's symbol, or a name. `varies` is true if some cell feeds the value."""

    __slots__ = ("notes", "operands", "text", "value", "varies")
    conditions: Conditions = ()

    def __init__(
        self, notes: Notes, value: Any, operands: Sequence["Node"], text: str, varies: bool = False
    ) -> None:
        self.notes = notes
        self.value = value
        self.operands = operands
        self.text = text
        self.varies = varies

    __add__, __radd__ = _binary("+", operator.add)
    __sub__, __rsub__ = _binary("-", operator.sub)
    __mul__, __rmul__ = _binary("·", operator.mul)
    __truediv__, __rtruediv__ = _binary("/", operator.truediv)
    __floordiv__, __rfloordiv__ = _binary("//", operator.floordiv)
    __mod__, __rmod__ = _binary("%", operator.mod)
    __pow__, __rpow__ = _binary("^", operator.pow)
    __and__, __rand__ = _binary("&", operator.and_)
    __or__, __ror__ = _binary("|", operator.or_)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_comparison, RELATIONS)

    def __neg__(self) -> "Node":
        return Operation(self.notes, -self.value, (self,), "-", self.varies)

    def __invert__(self) -> "Node":
        return Operation(self.notes, np.invert(self.value).item(), (self,), "not", self.varies)

    def __pos__(self) -> "Node":
        return self

    def __abs__(self) -> "Node":
        return Operation(self.notes, abs(self.value), (self,), "abs", self.varies)

    def __bool__(self) -> bool:
        if self.varies:
            self.notes.add("", bool(self.value), self)
        else:
            self.notes.pending += self.conditions  # a flag that a comparison set
        return bool(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __index__(self) -> int:
        return int(operator.index(self.value))

    def __hash__(self) -> int:
        return hash(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return repr(self.value)

    def item(self) -> "Node":
        return self


NUMBERS = (int, float, np.number, np.bool_)


class Constant(Node):
    """A literal, or, with a name, an option."""

    __slots__ = ()


class Operation(Node):
    """An operator or a function."""

    __slots__ = ()


class Condition(Node):
    """A comparison, a test such as "isnan", a bare truth (""), or a number used as an "index"."""

    __slots__ = ("serial",)
    serial: int


class Local(Node):
    """What one statement assigned to a name. With no name, what a helper returned."""

    __slots__ = ("conditions", "line")
    line: Line | None


class Cell(Node):
    """One cell of an array, as one statement left it. With no operand, as it came."""

    __slots__ = ("conditions", "line", "position", "store")
    line: Line | None
    position: int
    store: "Store"


@dataclass(eq=False)
class Store:
    """The memory of one array. Scratch arrays have no slot."""

    label: str
    shape: Shape
    initial: Array  # flat
    slot: Slot | None
    cells: dict[int, Cell] = field(default_factory=dict)  # the latest of each position

    def index(self, position: int) -> tuple[int, ...]:
        index = []
        for length in reversed(self.shape):
            position, along = divmod(position, length)
            index.append(along)
        return tuple(reversed(index))
