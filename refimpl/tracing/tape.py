"""What one recorded run has noted so far: its writes, and the branches that it is in."""

from refimpl.core import LimitError

from .nodes import Cell, Conditions, Line, Local, Node, Notes, Store


class Tape:
    """With `only`, a label and a position, the other cells of the case keep their values alone."""

    def __init__(self, most_visits: int, only: tuple[str, int] | None) -> None:
        self.notes = Notes()
        self.writes: list[Cell] = []
        self._only, self._visits_left = only, most_visits
        self._guards: list[Conditions] = [()]  # those of the branches that we are in

    def spend(self) -> None:
        self._visits_left -= 1
        if self._visits_left < 0:
            raise LimitError("its loops do more work than can be traced. Try smaller inputs.")

    def follows(self, store: Store, position: int) -> bool:
        return self._only in (None, (store.label, position)) or store.slot is None

    def conditions(self) -> Conditions:
        """Those on which the present statement depends."""
        return self._guards[-1] + self.notes.take() if self.notes.pending else self._guards[-1]

    def pointers(self, indices: list[Node]) -> Conditions:
        waiting = self.notes.take()
        for index in indices:
            if index.varies:
                self.notes.add("index", True, index)
        pointers = self.notes.take()
        self.notes.pending += waiting
        return pointers

    def local(self, node: Node, name: str, line: Line | None, conditions: Conditions) -> Local:
        local = Local(self.notes, node.value, (node,), name, node.varies)
        local.line, local.conditions = line, conditions
        return local
