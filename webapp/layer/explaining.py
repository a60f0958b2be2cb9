"""The answer to a click: the arithmetic of a cell, what an input affects, or one step of a pass."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from markupsafe import Markup, escape
from pydantic import BaseModel

from refimpl import RefimplError, explain
from refimpl.core import Array, Direction, InputError
from refimpl.tracing import Explanation, Place, Trace, estimate_work

from .. import limits
from ..markup import short_path
from ..rendering import fragment
from ..work import explained
from .arrays import Index, Shown, cell_name, find_cell, gaps_between, index_of_largest, largest
from .comparing import results_in_file
from .grids import BLANK, Slices, grid, marks_of
from .inspection import TRACE, Inspection
from .slopes import Number, numbers

_MOST_TERMS = 60
_MOST_LINKS = 24  # to the affected cells of one array
_CELL = re.compile(r"(?<![&\w])(\w+(?:\[\d+\](?=\[))?)(\[\d+(?:, \d+)*\])?")


class CellInfo(BaseModel):
    """`lit` has, for each array, the flat indices of the cells that were read or are affected."""

    key: str
    index: list[int]
    value: Number
    html: str
    text: str = ""
    lit: dict[str, list[int]] = {}
    lines: list[str] = []
    writes: dict[str, int] = {}  # of each pass that can be stepped through


class WriteInfo(CellInfo):
    label: str
    statement: str
    grids: list[dict[str, Any]]  # the pass's results so far


@dataclass(frozen=True)
class Traced:
    """The trace of a page, or else why it has none."""

    trace: Trace | None
    steps: int
    obstacle: str = ""
    writes: dict[str, int] = field(default_factory=dict)


def traced(found: Inspection) -> Traced:
    return found.once(TRACE, _trace)


def first_cell(found: Inspection) -> str:
    """What is explained before the first click: a gradient that is not 0, with few terms.

    With a planted fault, or another backend's results, it is the cell that is furthest out.
    """
    if (found.settings.fault or results_in_file(found)) and (
        furthest := found.once("furthest out", _furthest_out)
    ):
        return furthest
    shown = (found.group("grad_input") or found.group("output"))[0]
    array = shown.array
    if not array.size:
        return ""
    plane = tuple(n // 2 if n > 12 else min(1, n - 1) for n in array.shape[-2:])
    index = (0,) * (array.ndim - 2) + plane
    return cell_name(shown.name, index if array[index] != 0 else index_of_largest(array != 0))


def _furthest_out(found: Inspection) -> str:
    run = found.case.layer.forward(*found.case.inputs, backend="numpy")
    gradients = run.backward(*found.case.grad_outputs) if found.gradients else ()
    theirs = results_in_file(found)
    for shown in (*found.group("output"), *found.group("grad_input")):
        right: Array = (run.outputs if shown.group == "output" else gradients)[shown.position]
        shown = replace(shown, array=theirs.get(shown.key, shown.array))
        if right.shape == shown.array.shape and right.size:
            index = index_of_largest(gaps_between(shown.array, right))
            if _disputed(shown, index, float(right[index])) is not None:
                return cell_name(shown.name, index)
    return ""


def click(found: Inspection, cell: str) -> CellInfo:
    shown, index = find_cell(cell, found.arrays)
    whole = traced(found)
    info = CellInfo(
        key=shown.key, index=list(index), value=numbers(shown.array[index])[0], html="",
        writes=whole.writes,
    )  # fmt: skip
    given = shown.group in ("input", "grad_output")
    try:
        if whole.trace and given:
            return _affected(info, found, whole.trace.affects(shown.key, index))
        if whole.trace:
            explanation = whole.trace.explain(shown.key, index, _MOST_TERMS)
        elif needs_a_run(found, cell):
            explanation = explain(found.case, shown.key, index, most=_MOST_TERMS)
        else:
            raise InputError(whole.obstacle)
    except RefimplError as error:
        has_corner = bool(whole.steps and found.settings.case and not found.settings.corner)
        return info.model_copy(update={"html": fragment("untraced", str(error), has_corner)})
    disputed = _disputed(shown, index, explanation.value)
    return info.model_copy(update=_explained(found, explanation, disputed))


def needs_a_run(found: Inspection, cell: str) -> bool:
    """Whether the case is too long to trace whole, but its loops can be run for this one cell."""
    whole = traced(found)
    computed = find_cell(cell, found.arrays)[0].group not in ("input", "grad_output")
    return computed and limits.TRACE_STEPS < whole.steps <= limits.CELL_STEPS


def write(found: Inspection, which: str, slices: Slices) -> WriteInfo:
    """`which` is forward:12 or the like, counted from 1."""
    whole = traced(found)
    if whole.trace is None:
        raise InputError(whole.obstacle)
    name, _, count = which.partition(":")
    if not (count.isdecimal() and len(count) < 10 and 0 < int(count) <= whole.writes.get(name, 0)):
        passes = " and ".join(f"{name}:1 to {name}:{n}" for name, n in whole.writes.items())
        raise InputError(f"there is no write {which[:30]!r}. They run from {passes}.")
    direction: Direction = "forward" if name == "forward" else "backward"
    explanation = whole.trace.write(direction, int(count) - 1, _MOST_TERMS)
    so_far = whole.trace.written(direction, int(count))
    return WriteInfo(
        key=explanation.name,
        index=list(explanation.index),
        value=numbers(explanation.value)[0],
        label=explanation.steps[0].label,
        statement=_line(whole.trace.line_of(direction, int(count) - 1)),
        writes=whole.writes,
        grids=[
            grid(
                shown, slices, array.data, limit=largest(shown.array),
                marks=marks_of({BLANK: np.ma.getmaskarray(array)}),
            ).as_json()
            for shown in found.arrays
            if (array := so_far.get(shown.key)) is not None
        ],
        **_explained(found, explanation, None),
    )  # fmt: skip


def _trace(found: Inspection) -> Traced:
    try:
        steps = explained(lambda: estimate_work(found.case))
        if steps > limits.TRACE_STEPS:
            obstacle = (
                f"The loops would take about {steps:,} steps on these inputs, and the page "
                f"traces up to {limits.TRACE_STEPS:,}."
            )
            return Traced(None, steps, obstacle)
        trace = explained(lambda: Trace(found.case, limits.TRACE_STEPS))
    except RefimplError as error:
        return Traced(None, 0, str(error))
    for shown in [each for each in found.group("input") if each.array.size][:1]:
        trace.affects(shown.key, (0,) * shown.array.ndim)  # builds its index, before any click
    return Traced(trace, steps, "", {each: trace.count_writes(each) for each in trace.passes})


def _explained(found: Inspection, cell: Explanation, disputed: float | None) -> dict[str, Any]:
    by_name = {each.name: each for each in found.arrays}

    def linked(formula: str) -> Markup:
        """With each cell of the page as a link, in the colour of its pass."""

        def link(match: re.Match[str]) -> str:
            shown = by_name.get(match[1])
            if shown is None or shown.array.ndim != (match[2] or "").count(",") + bool(match[2]):
                return match[0].replace(", ", ",")
            return _link(shown, match[0])

        return Markup(_CELL.sub(link, str(escape(formula))))

    return {
        "html": fragment("explanation", cell, linked, disputed),
        "text": cell.text,
        "lit": _flat(found, cell.reads),
        "lines": list(map(_line, cell.lines)),
    }


def _affected(info: CellInfo, found: Inspection, places: list[Place]) -> CellInfo:
    groups = []
    for shown in found.arrays:
        if indices := [index for key, index in places if key == shown.key]:
            links = [_link(shown, cell_name(shown.name, index)) for index in indices[:_MOST_LINKS]]
            groups.append((shown, len(indices), links))
    return info.model_copy(
        update={"html": fragment("affected", groups), "lit": _flat(found, places)}
    )


def _link(shown: Shown, cell: str) -> Markup:
    side = "backward" if shown.group.startswith("grad") else "forward"
    return Markup('<button class="cell {}" data-cell="{}">{}</button>').format(
        side, cell, cell.replace(", ", ",")
    )


def _flat(found: Inspection, places: Iterable[Place]) -> dict[str, list[int]]:
    indices: dict[str, list[Index]] = {}
    for key, index in places:
        indices.setdefault(key, []).append(index)
    return {
        each.key: np.ravel_multi_index(tuple(np.transpose(listed)), each.array.shape).tolist()
        if each.array.ndim
        else [0]
        for each in found.arrays
        if (listed := indices.get(each.key))
    }


def _disputed(shown: Shown, index: Index, by_the_loops: float) -> float | None:
    """The page's value, if more than rounding parts it from that of the loops."""
    value = float(shown.array[index])
    share = {8: 1e-9, 4: 1e-4}.get(shown.array.dtype.itemsize, 2e-2)
    agree = np.isclose(value, by_the_loops, 0, share * largest(shown.array), equal_nan=True)
    return None if agree else value


def _line(line: tuple[str, int]) -> str:
    return f"{short_path(line[0])}:{line[1]}"
