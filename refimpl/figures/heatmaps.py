"""One array as a heatmap, in Plotly's JSON form."""

from typing import Any

import numpy as np

from refimpl.core import Array

from .mosaic import Mosaic

Spec = dict[str, Any]

# Blue to red through white stays distinct under the common kinds of colour blindness.
SIGNED = [[0, "#2166ac"], [0.25, "#8fc2dd"], [0.5, "#f4f4f2"], [0.75, "#f3a481"], [1, "#b2182b"]]
SIZES = [[0, "#f4f4f2"], [1, "#3b3358"]]
INK = "#1f2430"
FONT = {"family": "system-ui, sans-serif", "color": INK, "size": 12}

_MOST_WITH_NUMBERS = 13  # squares a side
_MOST_CHARACTERS = 48  # in a row of numbers


def heatmap(
    array: Array, limit: float = 0, signed: bool = True, marks: Array = None, blank: Array = None
) -> Spec:
    """A figure with the planes of `array` side by side, on a scale that reaches `limit`.

    `marks` holds a symbol, or "", for each element, and `blank` the elements that have no value.
    NaN and the infinities are written out.
    """
    array = np.asarray(array)
    mosaic = Mosaic.of(array.shape)
    values = mosaic.arrange(array.astype(np.float64), 0.0)
    shown = mosaic.cells >= 0
    if blank is not None:
        shown &= ~mosaic.arrange(blank, True)
    finite = shown & np.isfinite(values)
    limit = limit or largest(values[shown]) or 1.0
    ticks = [-limit, 0, limit] if signed else [0, limit]
    bar = {"thickness": 8, "outlinewidth": 0, "xpad": 4, "ypad": 8, "tickfont": {"size": 10}}

    trace: Spec = {
        "type": "heatmap",
        "z": np.ma.masked_array(values, ~finite).tolist(),  # None is a gap
        "zmin": -limit if signed else 0,
        "zmax": limit,
        "colorscale": SIGNED if signed else SIZES,
        "customdata": mosaic.labels(),
        "hovertemplate": "%{customdata} %{z:.8~g}<extra></extra>",
        "hoverongaps": False,
        "colorbar": bar | {"tickvals": ticks, "ticktext": [f"{tick:.2g}" for tick in ticks]},
    }
    height, width = values.shape
    symbols = np.full(values.shape, "") if marks is None else mosaic.arrange(marks, "")
    symbols = np.where(shown & ~finite, values.astype(str), symbols)
    if max(width, height) <= _MOST_WITH_NUMBERS:
        digits = 3 if width <= 6 else 2
        numbers = np.vectorize(_short, otypes=[str])(np.where(finite, values, 0), digits)
        numbers = np.where(finite & (symbols == ""), numbers, "")
        trace |= {"xgap": 1, "ygap": 1}
        if width * np.char.str_len(numbers).max() <= _MOST_CHARACTERS:
            trace |= {"text": numbers.tolist(), "texttemplate": "%{text}"}

    traces = [trace]
    if (marked := symbols != "").any():
        dark = (finite & (np.abs(values) > 0.6 * limit))[marked]
        size = int(np.clip(200 / max(width, height), 6, 14))
        font = {"size": size, "color": np.where(dark, "white", INK).tolist()}
        rows, columns = np.nonzero(marked)
        text = {"x": columns.tolist(), "y": rows.tolist(), "text": symbols[marked].tolist()}
        style = {"type": "scatter", "mode": "text", "hoverinfo": "skip", "textfont": font}
        traces.append(text | style)

    hidden = {"visible": False, "fixedrange": True, "constrain": "domain"}
    layout = blank_layout() | {
        "xaxis": hidden | {"range": _span(width)},
        "yaxis": hidden | {"range": _span(height)[::-1], "scaleanchor": "x"},
    }
    return {"data": traces, "layout": layout}


def largest(*arrays: Array) -> float:
    """The greatest finite size in any of them, so that they can share a scale."""
    sizes = np.abs(arrays)
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def blank_layout() -> Spec:
    clear = "rgba(0,0,0,0)"
    return {
        "margin": {"l": 0, "r": 0, "t": 0, "b": 0},
        "font": FONT,
        "paper_bgcolor": clear,
        "plot_bgcolor": clear,
        "showlegend": False,
    }


def _span(cells: int) -> list[float]:
    """Room for at least four squares, so that a lone number is not drawn huge."""
    spare = max(4 - cells, 0) / 2
    return [-0.5 - spare, cells - 0.5 + spare]


def _short(value: float, digits: int) -> str:
    """A number in as few characters as will show `digits` digits."""
    if value == 0:
        return "0"
    if 0.005 <= abs(value) < 10_000:
        whole_digits = len(f"{abs(value):.0f}") if abs(value) >= 1 else 0
        text = f"{value:.{max(min(digits - whole_digits, 2), 0)}f}"
        text = text.rstrip("0").rstrip(".") if "." in text else text
        return text.replace("0.", ".") if digits < 3 and abs(value) < 1 else text
    return f"{value:.0e}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
