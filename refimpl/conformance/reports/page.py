"""A report as one HTML page, with no script and nothing to fetch."""

from importlib.resources import files

import numpy as np

from ..cases import dtype_of
from ..judging.comparison import Comparison
from .formats import LEGEND, advice, notes
from .results import Results

_MOST_ROWS, _MOST_COLUMNS = 8, 8
_MOST_FAILURES = 200  # with their cells. A folder of files can hold thousands


def as_html(report: Results) -> str:
    """One page that needs no other file and no network."""
    import jinja2  # which `import refimpl` does not need

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = (files(__package__) / "report.html").read_text(encoding="utf-8")
    environment.globals |= {"cells": _cells, "dtype_of": dtype_of, "advice": advice, "notes": notes}
    page = environment.from_string(template)
    return page.render(report=report, legend=LEGEND, most_with_cells=_MOST_FAILURES)


def _cells(comparison: Comparison) -> list[list[tuple[int, ...]]]:
    """The indices to show, as rows of the last axis: all, or those around the worst cell."""
    shape = comparison.got.shape
    places = np.arange(comparison.got.size).reshape(-1, shape[-1] if shape else 1)
    row, column = divmod(int(comparison.used.argmax()), places.shape[1])
    top = max(min(row - _MOST_ROWS // 2, len(places) - _MOST_ROWS), 0)
    left = max(min(column - _MOST_COLUMNS // 2, places.shape[1] - _MOST_COLUMNS), 0)

    shown = places[top : top + _MOST_ROWS, left : left + _MOST_COLUMNS]
    return [[tuple(map(int, np.unravel_index(place, shape))) for place in row] for row in shown]
