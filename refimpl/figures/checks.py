"""Pictures of a gradient check."""

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from refimpl.core import Array

from .curves import step_curve
from .heatmaps import FONT, Spec, heatmap, largest

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

WRONG, KINK = "×", "◇"


class Maps(Protocol):
    @property
    def analytic(self) -> Array: ...
    @property
    def numeric(self) -> Array: ...
    @property
    def error_bar(self) -> Array: ...
    @property
    def wrong(self) -> Array: ...
    @property
    def kinks(self) -> Array: ...


class Curve(Protocol):
    @property
    def index(self) -> tuple[int, ...]: ...
    @property
    def steps(self) -> tuple[float, ...]: ...
    @property
    def errors(self) -> tuple[float, ...]: ...


def _heatmaps(maps: Maps) -> list[Spec]:
    """The analytic and numeric maps on one scale, and their difference.

    The difference is drawn on a scale of at least the error bars, so that a pass looks pale.
    """
    limit = largest(maps.analytic, maps.numeric)
    unknown = np.isnan(maps.numeric)
    excused = maps.kinks & ~maps.wrong
    with np.errstate(invalid="ignore"):
        error = np.abs(maps.analytic - maps.numeric)
    sizes = np.fmax(error, maps.error_bar)[~excused & np.isfinite(error)]
    marks = np.where(maps.wrong & np.isfinite(error), WRONG, np.where(excused, KINK, ""))
    return [
        heatmap(maps.analytic, limit),
        heatmap(maps.numeric, limit, blank=unknown),
        heatmap(error, largest(sizes), signed=False, marks=marks, blank=unknown | excused),
    ]


def check_figure(rows: Sequence[tuple[str, Maps, Curve | None]]) -> "Figure":
    """One row for each gradient, under its heading: three maps and a curve."""
    from plotly.graph_objects import Figure
    from plotly.subplots import make_subplots

    if not rows:
        return Figure()
    titles = []
    for _, _, curve in rows:
        at = f"error at {list(curve.index)}" if curve else " "
        titles += ["backward", "finite differences", "error", at]
    height = 330 * len(rows) + 20
    figure = make_subplots(
        len(rows), 4, subplot_titles=titles, horizontal_spacing=0.07, vertical_spacing=130 / height
    )
    figure.update_annotations(font_size=12)
    for row, (heading, maps, curve) in enumerate(rows, start=1):
        panels = _heatmaps(maps) + ([step_curve(curve.steps, curve.errors)] if curve else [])
        for column, panel in enumerate(panels, start=1):
            x, y = figure.get_subplot(row, column)
            x.update(panel["layout"]["xaxis"])
            y.update(panel["layout"]["yaxis"], title=None)
            if y.scaleanchor:
                y.scaleanchor = y.anchor
            for trace in panel["data"]:
                if "colorbar" in trace:
                    place = {"x": x.domain[1], "y": y.domain[0], "len": y.domain[1] - y.domain[0]}
                    trace["colorbar"] |= place | {"yanchor": "bottom"}
                figure.add_trace(trace, row, column)
        text = f"<b>{html.escape(heading, quote=False)}</b>"
        left = {"xref": "paper", "x": 0, "xanchor": "left"}
        above = {"yref": "paper", "y": y.domain[1], "yanchor": "bottom", "yshift": 28}
        figure.add_annotation(text=text, showarrow=False, **left, **above)
    margin = {"l": 10, "r": 10, "t": 60, "b": 40}
    return figure.update_layout(
        template="none", height=height, margin=margin, font=FONT, showlegend=False
    )
