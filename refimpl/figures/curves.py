"""Curves: a function with its tangent and secant, error against step, and an activation."""

from collections.abc import Mapping, Sequence

import numpy as np

from refimpl.core import Array

from .heatmaps import INK, Spec, blank_layout

FORWARD, BACKWARD, SECANT = "#0b7a6b", "#7a3fb0", "#c2570c"
_PRECISIONS = {"float32": ("#b2182b", "square"), "float64": ("#2166ac", "circle")}
_LOG: Spec = {"type": "log", "exponentformat": "power", "nticks": 7, "tickangle": 0}


def tangent_figure(positions: Array, curve: Array, x: float, slope: float, name: str) -> Spec:
    """A function that is 0 at x, and the line of this slope through there.

    The last trace is an empty secant, for whoever knows the step.
    """
    ends = positions[[0, -1]]
    known = curve[np.isfinite(curve)]
    low, high = known.min(initial=0), known.max(initial=0)
    spare = (high - low) / 8 or 1
    with np.errstate(invalid="ignore"):
        tangent = slope * (ends - x)
    traces = [
        _line("L", positions, curve, FORWARD, width=5),
        _line("tangent: backward", ends, tangent, BACKWARD, dash="dash"),
        _line("", np.array([x]), np.zeros(1), INK) | {"mode": "markers", "showlegend": False},
        _line("secant", ends[:0], ends[:0], SECANT) | {"mode": "lines+markers"},
    ]
    across, up = {"range": _listed(ends)}, {"range": _listed(np.array([low - spare, high + spare]))}
    return _chart(traces, _axis(name) | across, _axis("change in L") | up)


def error_figure(steps: Array, errors: Mapping[str, Array]) -> Spec:
    """One curve for each precision. Rounding lifts its left end, and curvature its right."""
    traces: list[Spec] = []
    for precision, error in errors.items():
        colour, symbol = _PRECISIONS[precision]
        # A logarithmic axis has no 0, so an exact result lies on the floor.
        trace = _line(precision, steps, np.maximum(error, 1e-17), colour, width=1.5)
        traces.append(trace | {"mode": "lines+markers", "marker": {"symbol": symbol, "size": 5}})
    known: list[float] = [error for trace in traces for error in trace["y"] if error is not None]
    low, high = _decades(known)
    whole_decades = {"range": [low, high], "dtick": max(round((high - low) / 6), 1)}
    return _chart(traces, _axis("step h") | _LOG, _axis("error") | _LOG | whole_decades)


def step_curve(steps: Sequence[float], errors: Sequence[float]) -> Spec:
    """A small `error_figure` of one curve, with a gap where a result is exact."""
    trace = _line("", steps, [error or np.nan for error in errors], INK, width=1.5)
    trace |= {"mode": "lines+markers", "marker": {}}
    trace["hovertemplate"] = "step %{x:.1e}: error %{y:.1e}<extra></extra>"
    log = _LOG | {"nticks": 4, "tickfont": {"size": 10}}
    known = [error for error in trace["y"] if error is not None]
    return _chart([trace], _axis("step") | log, _axis("error") | log | {"range": _decades(known)})


def _decades(errors: list[float]) -> list[float]:
    """A logarithmic range of three decades at least, or a flat line's last digits would fill it."""
    low, high = np.log10([min(errors, default=1e-16), max(errors, default=1e-16)]).tolist()
    spare = max(3 - (high - low), 1) / 2
    return [low - spare, high + spare]


def activation_figure(positions: Array, curve: Array, x: Array, y: Array, forward: bool) -> Spec:
    """An activation, or else its slope, with a dot for each of the cells (x, y)."""
    colour = FORWARD if forward else BACKWARD
    ring = {"color": INK, "width": 1.5}
    dots = {"size": 9 if x.size < 100 else 4, "color": "white", "line": ring}
    traces = [
        _line("the function" if forward else "its slope", positions, curve, colour, width=4),
        _line("the cells of x", x, y, INK) | {"mode": "markers", "marker": dots},
    ]
    return _chart(traces, _axis("x"), _axis("y" if forward else "dx / dy"))


def _line(name: str, x: Array, y: Array, colour: str, **style: object) -> Spec:
    trace = {"type": "scatter", "mode": "lines", "name": name, "x": _listed(x), "y": _listed(y)}
    paint = {"line": {"color": colour, "width": 2, **style}, "marker": {"color": colour, "size": 8}}
    return trace | paint | {"hovertemplate": "%{x:.4~g}, %{y:.4~g}<extra></extra>"}


def _listed(array: Array) -> list[float | None]:
    """For JSON, in which None leaves a gap."""
    return [value if np.isfinite(value) else None for value in np.asarray(array, float).tolist()]


def _axis(title: str) -> Spec:
    grid = {"gridcolor": "#ebebe7", "zerolinecolor": "#c9cbc6"}
    return grid | {"title": {"text": title, "standoff": 4}, "fixedrange": True, "automargin": True}


def _chart(traces: list[Spec], across: Spec, up: Spec) -> Spec:
    legend = {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"}
    layout = {"xaxis": across, "yaxis": up, "showlegend": True, "legend": legend}
    margin = {"l": 52, "r": 8, "t": 26, "b": 36}
    return {"data": traces, "layout": blank_layout() | layout | {"margin": margin}}
