"""From the graph of a cell to formulas that a person can read.

A formula stops at cells and at named locals, and each local gets a step of its own. A running
total is written as one sum, however many statements added to it.
"""

import math
from collections import Counter
from dataclasses import dataclass

from .explanation import Explanation, Place, Step, Term, show_number
from .graph import name_of, place_of, same_place, sources
from .nodes import RELATIONS, Cell, Condition, Constant, Line, Local, Node, Operation
from .recording import is_scratch, is_step

_SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(5)  # how tightly each binds
_BINDING = {"+": _SUM, "-": _SUM, "&": _SUM, "|": _SUM, "^": _POWER} | dict.fromkeys(
    ("·", "/", "//", "%"), _PRODUCT
)
_OPPOSITES = dict(zip(RELATIONS, (">=", ">", "<=", "<", "!=", "=="), strict=True))
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_DEEPEST = 40  # of one formula. A running product goes on in a step of its own


def explain_cell(
    cell: Cell, value: float, most: int | None, one_write: bool = False
) -> Explanation:
    """`most` limits the steps, and the terms and conditions of each."""
    found = sources(cell, one_write)
    names = _Names(found.repeated)
    names.label(cell)
    steps: list[Step] = []
    for node in names.queue:  # it grows as the steps name others
        steps.append(_Writer(node, names, most, one_write).step())
        if len(steps) == most:
            break
    name, index = place_of(cell) if cell.store.slot else ("", cell.store.index(cell.position))
    left_out = len(names.queue) - len(steps)
    return Explanation(name, index, value, found.reads, found.lines, steps, left_out)


class _Names:
    """The steps that have been named. A name that has several values gets a subscript for each."""

    def __init__(self, repeated: set[str]) -> None:
        self.repeated = repeated
        self.queue: list[Node] = []
        self.told: set[int] = set()  # the conditions that some step has stated
        self._labels: dict[int, str] = {}
        self._uses: Counter[str] = Counter()

    def label(self, node: Node) -> str:
        if id(node) not in self._labels:
            name = name_of(node) or "earlier"
            self._uses[name] += 1
            if name in self.repeated or self._uses[name] > 1:
                word, bracket, rest = name.partition("[")
                name = word + str(self._uses[name]).translate(_SUBSCRIPTS) + bracket + rest
            self._labels[id(node)] = name
            self.queue.append(node)
        return self._labels[id(node)]


@dataclass(frozen=True)
class _Text:
    formula: str
    numbers: str
    binding: int = _ATOM

    def within(self, binding: int, leading: bool = False) -> "_Text":
        """In brackets if need be. A minus sign needs them unless it leads."""

        def bracket(text: str) -> str:
            loose = self.binding < binding or (text.startswith("-") and not leading)
            return f"({text})" if loose else text

        return _Text(bracket(self.formula), bracket(self.numbers))


class _Writer:
    """Writes one step."""

    def __init__(self, node: Node, names: _Names, most: int | None, one_write: bool) -> None:
        self.node, self.names, self.most, self.one_write = node, names, most, one_write
        self.own_names = {"", node.text}
        self.in_condition = False
        self.reads: list[Place] = []
        self.lines: set[Line] = set()
        self.conditions: dict[int, Condition] = {}

    def step(self) -> Step:
        body = self._open(self.node) if self.node.operands else self.node
        # `y[i] = total` is better told as the total itself, and so is a helper's `return total`.
        if self.node is self.names.queue[0] or (isinstance(body, Local) and not body.text):
            while isinstance(body, Local):
                self.own_names.add(body.text)
                body = self._open(body)
        summands = self._summands(body)
        terms = [self._term(sign, node, len(summands)) for sign, node in summands[: self.most]]
        self.in_condition = True
        conditions = self._gather_conditions()
        told = [self._condition(each) for each in conditions[: self.most]]
        told = list({each.formula: each for each in told}.values())
        return Step(
            self.names.label(self.node),
            self.node.value,
            terms,
            told,
            sorted(self.lines),
            len(summands) - len(terms),
            len(conditions) - len(conditions[: self.most]),
        )

    def _open(self, node: Node) -> Node:
        """What a statement assigned. Its line and its conditions become this step's."""
        if line := getattr(node, "line", None):
            self.lines.add(line)
        self.conditions.update((each.serial, each) for each in node.conditions)
        return node.operands[0]

    def _through(self, node: Node) -> Node:
        """Past all that deserves no name of its own here."""
        while self._is_passed(node):
            returned, node = not node.text and isinstance(node, Local), self._open(node)
            if returned and isinstance(node, Local) and isinstance(node.operands[0], Cell):
                node = self._open(node)  # a helper that only fetches a cell
        return node

    def _absorb(self, node: Node) -> None:
        """No cell feeds it, so its number says it all. But tests may have led to that number."""
        stack, seen = [node], set()
        while stack:
            node = stack.pop()
            if node.operands and id(node) not in seen:
                seen.add(id(node))
                self._open(node)
                stack += node.operands

    def _is_passed(self, node: Node) -> bool:
        return bool(node.operands) and (self._is_own(node) or self._is_alias(node))

    def _is_own(self, node: Node) -> bool:
        if isinstance(node, Local):
            return node.text in self.own_names
        return same_place(node, self.node) and not self.one_write

    def _is_alias(self, node: Node) -> bool:
        """As `pixel` is, for each of the cells that it stood for in turn."""
        if not (is_step(node) and node.varies):
            return False
        inner = node.operands[0]
        if self.in_condition and isinstance(node, Local) and node.line is None:
            return True  # a running maximum that held
        if not self.in_condition and (node.conditions or name_of(node) not in self.names.repeated):
            return False
        while isinstance(inner, Local) and not inner.text:
            inner = inner.operands[0]
        return isinstance(inner, Cell)

    def _summands(self, node: Node) -> list[tuple[str, Node]]:
        summands = []
        while _is_sum(node := self._through(node)):
            summands.append((node.text, node.operands[1]))
            node = node.operands[0]
        if summands and node.value == 0 and self._is_start(node):
            sign, node = summands.pop()
            node = -node if sign == "-" else node
        return [("", node), *reversed(summands)]

    def _is_start(self, node: Node) -> bool:
        """The zero from which a total starts."""
        return (isinstance(node, Constant) and not node.text) or (
            same_place(node, self.node) and not node.operands
        )

    def _term(self, sign: str, node: Node, count: int) -> Term:
        self.reads = []
        text = self._write(node, 0)
        if count > 1:
            text = text.within(_PRODUCT, leading=not sign)
        return Term(sign, text.formula, text.numbers, node.value, self.reads)

    def _write(self, node: Node, depth: int) -> _Text:
        number = show_number(node.value)
        if depth > _DEEPEST and node.operands:
            return _Text(self.names.label(node) if is_step(node) else "...", number)
        node = self._through(node)
        if isinstance(node, Operation):
            return _operation(node, [self._write(each, depth + 1) for each in node.operands])
        if isinstance(node, Constant):
            return _Text(node.text or number, number)
        if isinstance(node, Local) and not node.varies:
            self._absorb(node)
            return _Text(node.text, number)
        if same_place(node, self.node):
            return _Text(name_of(node) if node.operands else number, number)
        if is_step(node) and node.operands and not (self.one_write and is_scratch(node)):
            return _Text(self.names.label(node), number)
        if isinstance(node, Cell) and node.store.slot:
            self.reads.append(place_of(node))
        return _Text(name_of(node), number)

    def _gather_conditions(self) -> list[Condition]:
        """In a running maximum, each comparison holds the winner of those before it."""
        done: set[int] = set()
        passed: set[int] = set()
        while fresh := self.conditions.keys() - done:
            done |= fresh
            waiting, self.conditions = self.conditions, {}
            stack = [side for serial in fresh for side in waiting[serial].operands]
            while stack:
                node = stack.pop()
                if id(node) not in passed and self._is_passed(node):
                    passed.add(id(node))
                    stack.append(self._open(node))
                    stack += [side for each in node.conditions for side in each.operands]
            self.conditions |= waiting
        new = sorted(done - self.names.told)
        self.names.told |= done
        return [self.conditions[serial] for serial in new]

    def _condition(self, condition: Condition) -> Term:
        self.reads, symbol = [], condition.text
        operands = list(condition.operands)
        if symbol == "index":  # `winner // width` and `winner % width` have one cause
            while isinstance(operands[0], Operation | Local):
                operands[0] = next(each for each in operands[0].operands if each.varies)
        sides = [self._write(each, 0) for each in operands]
        formulas, numbers = [side.formula for side in sides], [side.numbers for side in sides]
        if symbol == "index":
            texts = f"{formulas[0]} gives the index", numbers[0]
        elif not symbol:
            texts = f"{formulas[0]} is {str(condition.value).lower()}", ""
        elif symbol not in RELATIONS:
            negation = "" if condition.value else "not "
            texts = f"{negation}{symbol}({', '.join(formulas)})", ", ".join(numbers)
        elif not condition.value and any(math.isnan(each.value) for each in operands):
            texts = f"not {formulas[0]} {symbol} {formulas[1]}", "no NaN compares"
        else:
            symbol = f" {symbol if condition.value else _OPPOSITES[symbol]} "
            texts = symbol.join(formulas), symbol.join(numbers)
        return Term("", *texts, float(condition.value), self.reads)


def _is_sum(node: Node) -> bool:
    return isinstance(node, Operation) and node.text in ("+", "-") and len(node.operands) == 2


def _operation(node: Operation, parts: list[_Text]) -> _Text:
    symbol = node.text
    if symbol not in _BINDING:
        formulas, numbers = (", ".join(each) for each in zip(*map(_both, parts), strict=True))
        return _Text(f"{symbol}({formulas})", f"{symbol}({numbers})")
    if len(parts) == 1:
        only = parts[0].within(_PRODUCT)
        return _Text(f"-{only.formula}", f"-{only.numbers}", min(parts[0].binding, _SIGN))
    binding = _BINDING[symbol]
    power = binding == _POWER
    leading = binding == _SUM or (not power and parts[0].binding != _ATOM)
    left, right = parts[0].within(binding + power, leading), parts[1].within(binding + 1)
    if power and right.formula in ("2", "3"):
        raised = "²" if right.formula == "2" else "³"
        return _Text(left.formula + raised, left.numbers + raised, binding)
    joint = symbol if power else f" {symbol} "
    return _Text(
        left.formula + joint + right.formula, left.numbers + joint + right.numbers, binding
    )


def _both(text: _Text) -> tuple[str, str]:
    return text.formula, text.numbers
