"""What a check found, as data, text, JSON and a picture."""

import json
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from refimpl.core import Array

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Verdict = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class Element:
    """One element of a gradient, and the error of a central difference there against its step."""

    index: tuple[int, ...]
    analytic: float
    numeric: float
    error_bar: float
    steps: tuple[float, ...] = field(default=(), repr=False)
    errors: tuple[float, ...] = field(default=(), repr=False)


@dataclass(frozen=True, eq=False)
class Maps:
    """Arrays in the shape of the input. Where nothing was measured, `numeric` is NaN."""

    analytic: Array
    numeric: Array
    error_bar: Array
    wrong: Array
    kinks: Array


@dataclass(frozen=True, eq=False)
class GradientReport:
    """The verdict on the gradient of one input."""

    index: int
    name: str
    verdict: Verdict
    reason: str
    cause: str = ""
    evidence: str = ""
    sampled: bool = False
    worst: Element | None = None
    maps: Maps | None = field(default=None, repr=False)

    def lines(self) -> list[str]:
        lines = [f"gradient of {self.name}: {self.reason}"]
        if self.worst and self.verdict != "pass":
            worst = self.worst
            digits = _digits_to_tell_apart(worst.analytic, worst.numeric)
            kink = self.maps is not None and self.maps.kinks[worst.index] and not worst.error_bar
            truth = f"{worst.numeric:.{digits}g}"
            truth = (
                f"the nearest valid value is {truth}"
                if kink
                else f"finite differences {truth} ± {worst.error_bar:.1g}"
            )
            where = f"worst at {list(worst.index)}: " * bool(worst.index)
            lines.append(f"{where}backward gave {worst.analytic:.{digits}g}, {truth}")
        if self.cause:
            lines.append(f"likely cause: {self.cause}. {self.evidence}".rstrip())
        elif self.evidence:
            lines.append(self.evidence)
        return lines


@dataclass(frozen=True, eq=False)
class Report:
    """The result of a gradient check. Print it, or show it in a notebook."""

    gradients: tuple[GradientReport, ...]  # one for each input that was checked
    notes: tuple[str, ...] = ()
    obstacle: str = ""  # why nothing could be checked
    forward_precision: str = ""
    backward_precision: str = ""

    @property
    def verdict(self) -> Verdict:
        verdicts = {each.verdict for each in self.gradients}
        return "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"

    @property
    def wrong(self) -> tuple[int, ...]:
        """The indices of the inputs whose gradient is wrong."""
        return tuple(each.index for each in self.gradients if each.verdict == "fail")

    @property
    def cause(self) -> str:
        """The likely cause of the first wrong gradient that has one, or ""."""
        return next((each.cause for each in self.gradients if each.cause), "")

    @property
    def reason(self) -> str:
        """The verdict's grounds, in one line."""
        decisive = (each for each in self.gradients if each.verdict == self.verdict)
        return self.obstacle or "; ".join(each.lines()[0] for each in decisive)

    @property
    def sampled(self) -> bool:
        """Whether some input was too large to check element by element."""
        return any(each.sampled for each in self.gradients)

    def __bool__(self) -> bool:
        return self.verdict == "pass"  # so that `assert check_gradients(...)` can fail

    def __str__(self) -> str:
        blocks = [(each.verdict.upper(), each.lines()) for each in self.gradients]
        if self.obstacle:
            blocks.append(("INCONCLUSIVE", [self.obstacle]))
        blocks += [("note", [note]) for note in self.notes]
        width = max(len(label) for label, _ in blocks) + 2
        return "\n".join(
            f"{label if i == 0 else '':{width}}{line}"
            for label, lines in blocks
            for i, line in enumerate(lines)
        )

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        """All but the maps, in JSON's types. A number that is not finite becomes text."""
        summary = (
            "verdict",
            "reason",
            "cause",
            "sampled",
            "forward_precision",
            "backward_precision",
        )
        return {
            **{name: getattr(self, name) for name in summary},
            "wrong": list(self.wrong),
            "notes": list(self.notes),
            "gradients": [_gradient_dict(each) for each in self.gradients],
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def figure(self) -> "Figure":
        """The analytic, numeric and error maps, and the curve of error against step."""
        from refimpl.figures import check_figure

        rows = [
            (f"{each.verdict.upper()}: {each.lines()[0]}", each.maps, each.worst)
            for each in self.gradients
            if each.maps and each.maps.analytic.size
        ]
        return check_figure(rows)

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        bundle: dict[str, object] = {"text/plain": str(self)}
        figure = self.figure()
        if figure.data:
            bundle["application/vnd.plotly.v1+json"] = json.loads(figure.to_json())
        return bundle


def _gradient_dict(report: GradientReport) -> dict[str, Any]:
    fields = ("index", "name", "verdict", "reason", "cause", "evidence", "sampled")
    worst = None
    if report.worst:
        numbers = {n: getattr(report.worst, n) for n in ("analytic", "numeric", "error_bar")}
        worst = {"index": list(report.worst.index)} | {
            name: value if math.isfinite(value) else str(value) for name, value in numbers.items()
        }
    return {**{name: getattr(report, name) for name in fields}, "worst": worst}


def _digits_to_tell_apart(a: float, b: float) -> int:
    gap = abs(a - b) / max(abs(a), abs(b), 1e-300)
    return int(np.clip(2 - math.log10(gap), 5, 12)) if 0 < gap < math.inf else 5
