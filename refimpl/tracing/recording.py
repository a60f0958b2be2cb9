"""Arrays that hand out `Node`s, and note every write."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from refimpl.core import Array

from .nodes import Cell, Conditions, Line, Local, Node, Operation, Store
from .tape import Tape

_VIEWS = ("reshape", "ravel", "transpose", "swapaxes", "squeeze")
# These work on arrays of objects, through Python's operators.
_OPERATORS = (np.add, np.subtract, np.multiply, np.divide, np.power, np.negative, np.absolute)
_CHOICES = (np.matmul, np.greater, np.greater_equal, np.less, np.less_equal, np.equal, np.not_equal)


class Recorded(NDArrayOperatorsMixin):
    """A view of a `Store`. Our own loops only index it, but a student's may slice and sum too."""

    def __init__(self, tape: Tape, store: Store, positions: Array) -> None:
        self.tape, self.store, self.positions = tape, store, positions
        self.shape, self.ndim, self.size = positions.shape, positions.ndim, positions.size
        self.dtype = store.initial.dtype

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        where, pointers = self._find(index)
        if type(where) is not int:
            return Recorded(self.tape, self.store, where)
        cell = self.cell(where)
        return self.tape.local(cell, "", None, pointers) if pointers else cell

    def __setitem__(self, index: Any, value: Any) -> None:
        caller = sys._getframe(1)
        self._assign(index, value, (caller.f_code.co_filename, caller.f_lineno))

    def _assign(self, index: Any, value: Any, line: Line) -> None:
        where, pointers = self._find(index)
        conditions = self.tape.conditions() + pointers
        if type(where) is int:
            self._write(where, value, line, conditions)
            return
        values = np.broadcast_to(np.asarray(value, object), where.shape)
        for position, each in zip(where.ravel().tolist(), values.ravel(), strict=True):
            if each is not self.store.cells.get(position):  # `y[i] += row` assigns twice
                self._write(position, each, line, conditions)

    def _find(self, index: Any) -> tuple[Any, Conditions]:
        """One position or an array of them, and the numbers from other cells that led there."""
        self.tape.spend()
        parts = index if type(index) is tuple else (index,)
        pointers: Conditions = ()
        if not all(map(int.__instancecheck__, parts)):
            pointers = self.tape.pointers([each for each in parts if isinstance(each, Node)])
            index = tuple(map(plain, parts))
        where = self.positions[index]
        return (where if type(where) is np.ndarray else int(where)), pointers

    def cell(self, position: int) -> Cell:
        cell = self.store.cells.get(position)
        if cell is None:
            cell = self._put(position, self.store.initial.item(position), (), None, ())
        return cell

    def _write(self, position: int, value: Any, line: Line, conditions: Conditions) -> None:
        node = self.tape.notes.lift(value.item() if isinstance(value, Recorded) else value)
        if not self.store.initial.flags.writeable:
            raise ValueError("assignment destination is read-only")
        number = float(node.value) if self.dtype.kind == "f" else int(node.value)
        if self.tape.follows(self.store, position):
            self.tape.writes.append(self._put(position, number, (node,), line, conditions))
        else:
            self._put(position, number, (), None, ())

    def _put(
        self,
        position: int,
        value: Any,
        operands: tuple[Node, ...],
        line: Line | None,
        conditions: Conditions,
    ) -> Cell:
        store = self.store
        cell = store.cells[position] = Cell(self.tape.notes, value, operands, "", True)
        cell.store, cell.position, cell.line, cell.conditions = store, position, line, conditions
        return cell

    # What NumPy needs, to treat this as an array of objects.

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        cells = map(self.cell, self.positions.ravel().tolist())
        return np.fromiter(cells, object, self.size).reshape(self.shape)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        result = apply_ufunc(ufunc, method, *inputs, **options)
        if out is None:
            return result
        caller = sys._getframe(2)  # past the mixin's __iadd__
        if isinstance(out, Recorded):
            out._assign(..., result, (caller.f_code.co_filename, caller.f_lineno))
        else:
            out[...] = result
        return out

    def __getattr__(self, name: str) -> Any:
        def view(positions: Array) -> Recorded:
            return Recorded(self.tape, self.store, positions)

        if name in _VIEWS:
            return lambda *args: view(getattr(self.positions, name)(*args))
        if name in ("T", "flat"):
            return view(self.positions.T if name == "T" else self.positions.ravel())
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)


def is_traced(value: Any) -> bool:
    return isinstance(value, Node | Recorded) or getattr(value, "dtype", None) == np.dtype(object)


def plain(value: Any) -> Any:
    """A number or an array as the loops would have had it."""
    if isinstance(value, Node):
        return np.float64(value.value) if type(value.value) is float else value.value
    if is_traced(value):
        return np.array([plain(each) for each in np.asarray(value).flat]).reshape(value.shape)
    return value


def apply(function: Any, name: str, *arguments: Any) -> Any:
    """Call a function of numbers whose inside we do not see, such as exp."""
    result = function(*map(plain, arguments))
    nodes = [each for each in arguments if isinstance(each, Node)]
    if not nodes or not isinstance(result, int | float | np.number | np.bool_):
        return result
    notes, varies = nodes[0].notes, any(node.varies for node in nodes)
    operands = tuple(map(notes.lift, arguments))
    if isinstance(result, bool | np.bool_):
        if varies and result != (name == "isfinite"):  # an ordinary number needs no remark
            notes.add(name, bool(result), *operands)
        return result
    return Operation(notes, notes.lift(result).value, operands, name, varies)


def apply_ufunc(ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    objects = [np.asarray(each, object) for each in inputs]
    if ufunc not in _OPERATORS + _CHOICES:
        plain_ufunc = ufunc
        ufunc = np.frompyfunc(lambda *x: apply(plain_ufunc, plain_ufunc.__name__, *x), ufunc.nin, 1)
    return getattr(ufunc, method)(*objects, **options)


def is_scratch(node: Node) -> bool:
    return isinstance(node, Cell) and node.store.slot is None


def is_step(node: Node) -> bool:
    """Whether a statement made this, on the way to a cell of the case."""
    return isinstance(node, Local) or is_scratch(node)
