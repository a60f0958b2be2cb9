"""Walks through the graph of a recorded run. Sums are long chains, so none of them recurses."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from .explanation import Place
from .nodes import Cell, Line, Local, Node


@dataclass(frozen=True)
class Sources:
    """All that feeds a cell, back to the other cells of the case."""

    reads: list[Place]
    lines: list[Line]
    repeated: set[str]  # the names that stand for more than one value


def place_of(cell: Cell) -> Place:
    assert cell.store.slot
    return cell.store.slot.name, cell.store.index(cell.position)


def same_place(node: Node, cell: Node) -> bool:
    if not (isinstance(node, Cell) and isinstance(cell, Cell)):
        return False
    return node.store is cell.store and node.position == cell.position


def name_of(node: Node) -> str:
    if not isinstance(node, Cell):
        return node.text
    label, index = node.store.label or "scratch", node.store.index(node.position)
    return f"{label}[{', '.join(map(str, index))}]" if index else label


def sources(root: Cell, one_write: bool = False) -> Sources:
    """With `one_write`, leave out the cell's earlier writes, and stop at scratch arrays."""
    reads: dict[tuple[int, int], Cell] = {}
    lines = set()
    values: defaultdict[object, set[int]] = defaultdict(set)
    examples: dict[object, Node] = {}
    seen = set()
    stack: list[tuple[Node, object]] = [(root, None)]
    while stack:
        node, owner = stack.pop()
        key: object = None
        if type(node) is Local:
            key = node.text
        elif type(node) is Cell and node is not root:
            if node.store.slot is None:
                key = node.store.label, node.position
            elif not same_place(node, root):
                reads.setdefault((id(node.store), node.position), node)
                continue
            if one_write:
                continue
        if key and key != owner:  # a running total is one value, however often it is assigned
            values[key].add(id(node))
            examples[key] = node
        if id(node) not in seen:
            seen.add(id(node))
            lines.add(getattr(node, "line", None))
            stack += [(each, key or owner) for each in (*node.operands, *node.conditions)]
    return Sources(
        sorted(map(place_of, reads.values())),
        sorted(line for line in lines if line),
        {name_of(examples[key]) for key, ids in values.items() if len(ids) > 1},
    )


class Users:
    """The graph the other way round: for each node, those that it feeds."""

    def __init__(self, finals: Iterable[Cell]) -> None:
        stack: list[Node] = list(finals)
        self._final = set(map(id, stack))
        self._users: dict[int, list[Node]] = {id(cell): [] for cell in stack}
        while stack:
            node = stack.pop()
            for source in (*node.operands, *node.conditions):
                if id(source) not in self._users:
                    self._users[id(source)] = []
                    stack.append(source)
                self._users[id(source)].append(node)

    def reached_from(self, start: Cell, direct: bool) -> list[Place]:
        found, seen = [], set()
        stack: list[tuple[Node, Node | None]] = [(start, None)]
        while stack:
            node, inside = stack.pop()  # `inside` is the cell of the case that we have entered
            for user in self._users.get(id(node), ()):
                entered = inside
                if type(user) is Cell and user.store.slot:
                    if direct and inside is not None and not same_place(user, inside):
                        continue
                    entered = user if direct else None
                    if id(user) in self._final:
                        found.append(user)
                key = id(user), isinstance(entered, Cell) and (id(entered.store), entered.position)
                if key not in seen:
                    seen.add(key)
                    stack.append((user, entered))
        return sorted(set(map(place_of, found)))
