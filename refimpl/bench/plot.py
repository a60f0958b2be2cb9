"""The results as one SVG picture: a line for each workload, and a dot for each ratio.

Plotly is not used here, because it needs a browser to write SVG.
"""

import math
from html import escape

from refimpl.figures.heatmaps import FONT, INK

from .measuring import CHANNELS_LAST
from .report import Row, rows_of, setting
from .suites import Results

WIDTH, LEFT, RIGHT, LINE = 900, 420, 870, 18
BLUE, ORANGE, GRID = "#0072b2", "#d55e00", "#dfe2e8"


def svg(results: Results) -> str:
    """With no PyTorch to compare with, it shows milliseconds."""
    compared = bool(results.machine["pytorch"])
    sections = [
        (suite.title, rows_of(suite, found))
        for suite, found in results.suites
        if len(results.suites) == 1 or len(suite.batches) == len(suite.backends) == 1
    ]
    every = [row for _, rows in sections for row in rows]
    values = [value for row in every for value in _values(row, compared) if value]
    low = math.floor(math.log2(min([0.5, *values])))
    high = math.ceil(math.log2(max([2, *values])))

    def x(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(value) - low) / (high - low), 1)

    what = "as a share of PyTorch's. Left of 1, refimpl is faster" if compared else "in ms"
    title = f"Time of forward plus backward, {what}"
    shapes, y = [_text(12, 26, title, 'font-size="16" font-weight="600"')], 56
    for row in every[:1]:
        shapes.append(_text(12, 50, f"Backend {row.contender}, {setting(row.dtype, row.threads)}"))
    for i, layout in enumerate(("NCHW", "channels-last") if compared else ()):
        at = LEFT + 190 * i
        shapes += [_dot(at, 46, i), _text(at + 10, 50, f"against PyTorch in {layout}")]
    for title, rows in sections:
        y += 2 * LINE
        shapes.append(_text(12, y, title, 'font-weight="600" font-size="13"'))
        for power in range(low, high + 1):
            tick, colour = 2.0**power, INK if compared and power == 0 else GRID
            shapes.append(_line(x(tick), y + 6, x(tick), y + len(rows) * LINE + 6, colour))
            label = f"1/{1 / tick:g}" if power < 0 else f"{tick:g}"
            shapes.append(_text(x(tick), y, label, 'text-anchor="middle"'))
        for row in rows:
            y += LINE
            shapes.append(_text(LEFT - 16, y, row.name, 'text-anchor="end"'))
            if row.time() == "WRONG":
                shapes.append(_text(LEFT + 6, y, "wrong, so not timed"))
            dots = [(x(value), i) for i, value in enumerate(_values(row, compared)) if value]
            for end, _ in dots[:1]:
                shapes.append(_line(x(1) if compared else LEFT, y - 4, end, y - 4, BLUE))
            shapes += [_dot(at, y - 4, i) for at, i in reversed(dots)]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 2 * LINE}" '
        f'width="{WIDTH}" font-family="{FONT["family"]}" font-size="12" fill="{INK}">\n'
        f'<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def _values(row: Row, compared: bool) -> list[float | None]:
    seconds = row.measurement.seconds if row.measurement else None
    return [row.ratio(), row.ratio(CHANNELS_LAST)] if compared else [seconds and 1e3 * seconds]


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{colour}"/>'


def _dot(x: float, y: float, layout: int) -> str:
    paint = f'fill="white" stroke="{ORANGE}" stroke-width="2"' if layout else f'fill="{BLUE}"'
    return f'<circle cx="{x}" cy="{y}" r="4" {paint}/>'
