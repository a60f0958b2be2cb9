"""Pictures of a gradient check."""

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from refimpl.core import Array

from .curves import decades
from .heatmaps import FONT, INK, Spec, blank_layout, heatmap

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


def check_maps(maps: Maps) -> dict[str, Spec]:
    """The analytic and numeric maps on one scale, and their difference.

    The difference is drawn on a scale of at least the error bars, so that a pass looks pale.
    """
    both = np.abs(np.stack([maps.analytic, maps.numeric]))
    limit = float(both[np.isfinite(both)].max(initial=0))
    unknown = np.isnan(maps.numeric)
    excused = maps.kinks & ~maps.wrong
    with np.errstate(invalid="ignore"):
        error = np.abs(maps.analytic - maps.numeric)
    sizes = np.fmax(error, maps.error_bar)[~excused & np.isfinite(error)]
    marks = np.where(maps.wrong & np.isfinite(error), WRONG, np.where(excused, KINK, ""))
    return {
        "analytic": heatmap(maps.analytic, limit=limit),
        "numeric": heatmap(maps.numeric, limit=limit, blank=unknown),
        "error": heatmap(
            error,
            limit=float(sizes.max(initial=0)),
            signed=False,
            marks=marks,
            blank=unknown | excused,
        ),
    }


def step_curve(curve: Curve) -> Spec:
    """Error against step, on log scales. Rounding lifts the left end, and curvature the right."""
    errors = [error if 0 < error < np.inf else None for error in curve.errors]
    axis = {"type": "log", "exponentformat": "power", "gridcolor": "#e4e4e0", "fixedrange": True}
    axis |= {"nticks": 4, "tickangle": 0, "tickfont": {"size": 10}, "automargin": True}
    known = [error for error in errors if error is not None]
    layout = blank_layout() | {
        "xaxis": axis | {"title": {"text": "step", "standoff": 4}},
        "yaxis": axis | {"title": {"text": "error", "standoff": 4}, "range": decades(known)},
    }
    if not known:
        note = {
            "text": "no error at any step",
            "showarrow": False,
            "xref": "x domain",
            "yref": "y domain",
        }
        layout["annotations"] = [note | {"x": 0.5, "y": 0.5}]
    trace = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": list(curve.steps),
        "y": errors,
        "line": {"color": INK, "width": 1.5},
        "hovertemplate": "step %{x:.1e}: error %{y:.1e}<extra></extra>",
    }
    return {"data": [trace], "layout": layout}


def check_figure(rows: Sequence[tuple[str, Maps, Curve | None]]) -> "Figure":
    """One row for each gradient, under its heading: three maps and a curve."""
    from plotly.graph_objects import Figure
    from plotly.subplots import make_subplots

    if not rows:
        return Figure()
    titles = [
        title
        for _, _, curve in rows
        for title in (
            "backward",
            "finite differences",
            "error",
            f"error at {list(curve.index)}" if curve else " ",
        )
    ]
    height = 330 * len(rows) + 20
    figure = make_subplots(
        len(rows), 4, subplot_titles=titles, horizontal_spacing=0.07, vertical_spacing=130 / height
    )
    figure.update_annotations(font_size=12)
    for row, (heading, maps, curve) in enumerate(rows, start=1):
        panels = [*check_maps(maps).values(), *([step_curve(curve)] if curve else [])]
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
        figure.add_annotation(
            text=f"<b>{html.escape(heading, quote=False)}</b>", showarrow=False,
            xref="paper", x=0, xanchor="left",
            yref="paper", y=y.domain[1], yanchor="bottom", yshift=28,
        )  # fmt: skip
    margin = {"l": 10, "r": 10, "t": 60, "b": 40}
    return figure.update_layout(
        template="none", height=height, margin=margin, font=FONT, showlegend=False
    )
