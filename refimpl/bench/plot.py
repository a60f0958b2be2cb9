"""The results as one SVG picture: a line for each workload, and a dot for each ratio."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from refimpl.figures.heatmaps import FONT, INK

from .measuring import CHANNELS_LAST
from .report import Row, rows_of, setting
from .suites import Results

WIDTH, LEFT, RIGHT, LINE = 900, 420, 870, 18
BLUE, ORANGE, GRID = "#0072b2", "#d55e00", "#dfe2e8"
MIDDLE = 'text-anchor="middle"'
Point = tuple[float, bool]  # a value, and whether it is against channels-last


def svg(results: Results) -> str:
    """With no PyTorch to compare with, it shows milliseconds."""
    compared = bool(results.machine["pytorch"])
    sections = [
        (suite.title, [(row, _points(row, compared)) for row in rows_of(suite, found)])
        for suite, found in results.suites
        if len(results.suites) == 1 or len(suite.batches) == len(suite.backends) == 1
    ]
    values = [value for _, rows in sections for _, points in rows for value, _ in points]
    low = math.floor(math.log2(min([0.5, *values])))
    high = math.ceil(math.log2(max([2, *values])))

    def x(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(value) - low) / (high - low), 1)

    shapes, y = list(_heading(compared, [row for _, rows in sections for row, _ in rows])), 56
    for title, rows in sections:
        y += 2 * LINE
        shapes.append(_text(12, y, title, 'font-weight="600" font-size="13"'))
        for power in range(low, high + 1):
            tick, colour = 2.0**power, INK if compared and power == 0 else GRID
            shapes.append(_line(x(tick), y + 6, x(tick), y + len(rows) * LINE + 6, colour))
            shapes.append(
                _text(x(tick), y, f"1/{1 / tick:g}" if power < 0 else f"{tick:g}", MIDDLE)
            )
        for row, points in rows:
            y += LINE
            shapes.append(_text(LEFT - 16, y, row.name, 'text-anchor="end"'))
            if row.time() == "WRONG":
                shapes.append(_text(LEFT + 6, y, "wrong, so not timed"))
            if points:
                origin = x(1) if compared else LEFT
                shapes.append(_line(origin, y - 4, x(points[0][0]), y - 4, BLUE))
            shapes += [_dot(x(value), y - 4, hollow) for value, hollow in reversed(points)]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 2 * LINE}" '
        f'width="{WIDTH}" font-family="{FONT["family"]}" font-size="12" fill="{INK}">\n'
        f'<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def _points(row: Row, compared: bool) -> list[Point]:
    seconds = row.measurement and row.measurement.seconds
    values = [row.ratio(), row.ratio(CHANNELS_LAST)] if compared else [seconds and 1e3 * seconds]
    return [(value, bool(i)) for i, value in enumerate(values) if value]


def _heading(compared: bool, rows: Sequence[Row]) -> Iterator[str]:
    what = "as a share of PyTorch's. Left of 1, refimpl is faster" if compared else "in ms"
    yield _text(
        12, 26, f"Time of forward plus backward, {what}", 'font-size="16" font-weight="600"'
    )
    for row in rows[:1]:
        yield _text(12, 50, f"Backend {row.contender}, {setting(row.dtype, row.threads)}")
    for i, layout in enumerate(("PyTorch in NCHW", "PyTorch in channels-last") if compared else ()):
        yield _dot(LEFT + 190 * i, 46, hollow=bool(i))
        yield _text(LEFT + 190 * i + 10, 50, f"against {layout}")


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{colour}"/>'


def _dot(x: float, y: float, hollow: bool) -> str:
    paint = f'fill="white" stroke="{ORANGE}" stroke-width="2"' if hollow else f'fill="{BLUE}"'
    return f'<circle cx="{x}" cy="{y}" r="4" {paint}/>'
