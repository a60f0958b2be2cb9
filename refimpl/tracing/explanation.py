"""The arithmetic that made a cell, as data and as text."""

import math
from dataclasses import dataclass
from typing import TypeAlias

from .nodes import Line

Place: TypeAlias = tuple[str, tuple[int, ...]]  # an array's name, and an index in it

_WIDTH = 88


@dataclass(frozen=True)
class Term:
    """A term of a sum, or a condition. It is written twice: with names, and with numbers."""

    sign: str  # "+" or "-", and "" for the first term and for a condition
    formula: str  # "dy[0, 1] · slope"
    numbers: str  # "0.5 · (-1.2)"
    value: float  # without the sign
    reads: list[Place]  # the cells that the formula itself names


@dataclass(frozen=True)
class Step:
    """A cell, or a named intermediate. What is no sum has one term."""

    label: str
    value: float
    terms: list[Term]
    conditions: list[Term]  # what was true of the data, and so chose this formula or this cell
    lines: list[Line]
    more_terms: int = 0  # left out, to keep it short
    more_conditions: int = 0

    @property
    def formula(self) -> str:
        return self._joined([f"{term.sign} {term.formula}" for term in self.terms])

    @property
    def numbers(self) -> str:
        return self._joined([f"{term.sign} {term.numbers}" for term in self.terms])

    def _joined(self, parts: list[str]) -> str:
        return " ".join(parts + ["+ ..."] * bool(self.more_terms)).strip()

    def rows(self) -> list[str]:
        """The step as lines of text."""
        margin, value = " " * len(self.label), show_number(self.value)
        sides = list(dict.fromkeys([self.formula, self.numbers.removeprefix("+"), value]))
        if len(self.terms) == 1 and self.numbers == f"({value})":
            sides.remove(self.numbers)
        whole = " = ".join([self.label, *sides])
        if len(whole) <= _WIDTH * 3 // 4:
            rows = [whole]
        elif len(self.terms) == 1 or (len(self.terms) < 4 and len(margin + self.formula) < _WIDTH):
            rows = [f"{margin if i else self.label} = {side}" for i, side in enumerate(sides)]
        else:
            rows = [f"{margin if i else self.label} {row}" for i, row in enumerate(self._table())]
            rows += [f"{margin} + ... {self.more_terms:,} more terms"] * bool(self.more_terms)
            rows.append(f"{margin} = {value}")
        reasons = _columns([[each.formula, each.numbers] for each in self.conditions])
        reasons += [f"... {self.more_conditions:,} more tests"] * bool(self.more_conditions)
        return rows + [f"  {'     ' if i else 'since'} {row}" for i, row in enumerate(reasons)]

    def _table(self) -> list[str]:
        cells = []
        for term in self.terms:
            value = show_number(term.value)
            bare = term.numbers in (value, f"({value})")
            numbers = [value] if bare else [term.numbers, f"= {value}"]
            cells.append([f"{term.sign or '='} {term.formula}", *numbers])
        return _columns(cells)


@dataclass(frozen=True)
class Explanation:
    """One cell of an output, a saved array or a gradient.

    reads: the cells of the case's arrays that its arithmetic used, or its branches tested.
           A saved cell is not opened up: explain it in turn.
    lines: the statements that computed it, in the order of their files.
    steps: the cell's own formula, then those of the intermediates that it names.
    """

    name: str
    index: tuple[int, ...]
    value: float
    reads: list[Place]
    lines: list[Line]
    steps: list[Step]
    more_steps: int = 0  # intermediates that are named, and left out to keep it short

    @property
    def text(self) -> str:
        first, *others = self.steps
        rows = first.rows()
        if others:
            rows += ["", "where", *(f"  {row}" for step in others for row in step.rows())]
        if self.more_steps:
            rows.append(f"  ... and {self.more_steps:,} more intermediates")
        return "\n".join(rows)

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__


def show_number(value: float) -> str:
    """Four digits, and more where the first four would all be an offset."""
    if isinstance(value, int):
        return str(value)
    if 100 <= abs(value) < 1e12:
        return f"{value:.2f}".rstrip("0").rstrip(".")
    return "NaN" if math.isnan(value) else f"{value + 0.0:.4g}"


def _columns(table: list[list[str]]) -> list[str]:
    widths = [max((len(row[i]) for row in table if len(row) > i + 1), default=0) for i in range(3)]
    return [
        "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip()
        for row in table
    ]
