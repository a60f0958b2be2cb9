"""What a check found, as data, text, JSON and a picture."""

import json
import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from refimpl.core import Array
from refimpl.diagnosis import Diagnosis, Finding, Note, Verdict, overall
from refimpl.diagnosis.findings import Cause

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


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
    cause: Cause = ""
    evidence: str = ""
    sampled: bool = False
    worst: Element | None = None
    maps: Maps | None = field(default=None, repr=False)
    finding: Finding | None = field(default=None, repr=False)  # a failure's reason, as data
    of: str = "gradient of"  # or "second derivative by", or "jvp along"

    @property
    def headline(self) -> str:
        return f"{self.of} {self.name}: {self.reason}"

    def lines(self) -> list[str]:
        lines = [self.headline]
        if self.worst and self.verdict != "pass":
            worst = self.worst
            digits = _digits_to_tell_apart(worst.analytic, worst.numeric)
            kink = self.maps is not None and self.maps.kinks[worst.index] and not worst.error_bar
            value = f"{worst.numeric:.{digits}g}"
            truth = f"finite differences {value} ± {worst.error_bar:.1g}"
            truth = f"the nearest valid value is {value}" if kink else truth
            where = f"worst at {list(worst.index)}: " * bool(worst.index)
            lines.append(f"{where}backward gave {worst.analytic:.{digits}g}, {truth}")
        return lines + [str(Diagnosis(self.cause, self.evidence))] * bool(self.evidence)


@dataclass(frozen=True, eq=False)
class Report:
    """The result of a gradient check. Print it, or show it in a notebook."""

    gradients: tuple[GradientReport, ...]  # one for each input that was checked
    noted: tuple[Note, ...] = ()
    obstacle: str = ""  # why nothing could be checked
    forward_precision: str = ""
    backward_precision: str = ""

    @property
    def verdict(self) -> Verdict:
        return overall(each.verdict for each in self.gradients)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(note.text for note in self.noted)

    def with_note(self, note: Note) -> "Report":
        return replace(self, noted=(*self.noted, note))

    @property
    def wrong(self) -> tuple[int, ...]:
        """The indices of the inputs whose gradient is wrong."""
        return tuple(sorted({each.index for each in self.gradients if each.verdict == "fail"}))

    @property
    def cause(self) -> str:
        """The likely cause of the first wrong gradient that has one, or ""."""
        return next((each.cause for each in self.gradients if each.cause), "")

    @property
    def reason(self) -> str:
        """The verdict's grounds, in one line."""
        decisive = (each for each in self.gradients if each.verdict == self.verdict)
        return self.obstacle or "; ".join(each.headline for each in decisive)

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
        precisions = ("forward_precision", "backward_precision")
        summary = ("verdict", "reason", "cause", "sampled", *precisions)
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
            (f"{each.verdict.upper()}: {each.headline}", each.maps, each.worst)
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
    names = ("index", "of", "name", "verdict", "reason", "cause", "evidence", "sampled")
    fields = {name: getattr(report, name) for name in names}
    if not report.worst:
        return fields | {"worst": None}
    numbers = {name: getattr(report.worst, name) for name in ("analytic", "numeric", "error_bar")}
    worst = {name: n if math.isfinite(n) else str(n) for name, n in numbers.items()}
    return fields | {"worst": {"index": list(report.worst.index), **worst}}


def _digits_to_tell_apart(a: float, b: float) -> int:
    gap = abs(a - b) / max(abs(a), abs(b), 1e-300)
    return int(np.clip(2 - math.log10(gap), 5, 12)) if 0 < gap < math.inf else 5
