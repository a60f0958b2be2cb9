"""A report as one HTML page, with no script and nothing to fetch."""

from dataclasses import dataclass
from importlib.resources import files

import jinja2
import numpy as np

from .comparison import Comparison
from .formats import LEGEND, advice, notes
from .recipes import dtype_of
from .report import Report

_MOST_ROWS, _MOST_COLUMNS = 8, 8
_MOST_FAILURES = 200  # with their cells. A folder of files can hold thousands


@dataclass(frozen=True)
class _Cell:
    index: str
    got: float
    value: float
    wrong: bool


def as_html(report: Report) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = (files(__package__) / "report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        report=report,
        legend=LEGEND,
        advice=list(advice(report)),
        notes=list(notes(report)),
        cells=_cells,
        dtype_of=dtype_of,
        most_with_cells=_MOST_FAILURES,
    )


def _cells(comparison: Comparison) -> list[list[_Cell]]:
    """The array as rows of its last axis: all of it, or the part around the worst cell."""
    shape = comparison.got.shape
    places = np.arange(comparison.got.size).reshape(-1, shape[-1] if shape else 1)
    row, column = divmod(int(comparison.used.argmax()), places.shape[1])
    top = max(min(row - _MOST_ROWS // 2, len(places) - _MOST_ROWS), 0)
    left = max(min(column - _MOST_COLUMNS // 2, places.shape[1] - _MOST_COLUMNS), 0)

    def cell(place: int) -> _Cell:
        index = tuple(map(int, np.unravel_index(place, shape)))
        got, value = comparison.got[index], comparison.target.value[index]
        return _Cell(str(list(index)), got, value, comparison.used[index] > 1)

    shown = places[top : top + _MOST_ROWS, left : left + _MOST_COLUMNS]
    return [list(map(cell, each)) for each in shown]
