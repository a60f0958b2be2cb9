"""The marks of a class: getting them, and writing them for a spreadsheet or a program."""

import csv
import io
import json
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .catalogue import Exercise
from .marks import Mark, printable
from .running import Limits
from .submissions import Submission

FORMAT = "refimpl-grades/1"

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


@dataclass(frozen=True)
class Row:
    student: str
    marks: list[Mark]

    @property
    def points(self) -> int:
        return sum(map(bool, self.marks))


def mark_all(
    submissions: Sequence[Submission], chosen: Sequence[Exercise], limits: Limits, jobs: int
) -> Generator[tuple[Submission, Mark], None, None]:
    """Student by student, each mark as soon as it and those before it are known."""
    with ThreadPoolExecutor(jobs) as pool:
        waiting = [(s, pool.submit(s.mark, each, limits)) for s in submissions for each in chosen]
        try:
            for submission, future in waiting:
                yield submission, future.result()
        except BaseException:  # Ctrl+C does not reach the workers, which have their own sessions
            limits.cancelled.set()
            pool.shutdown(cancel_futures=True)
            raise


def as_csv(rows: Sequence[Row]) -> bytes:
    """A row for each student. Without the byte order mark, Excel would garble accents."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["student", "points", "out_of", *(each.exercise for each in rows[0].marks)])
    for row in rows:
        points = (each.points for each in row.marks)
        writer.writerow([_as_text(row.student), row.points, len(row.marks), *points])
    return text.getvalue().encode("utf-8-sig")


def as_json(rows: Sequence[Row]) -> bytes:
    fields = ("exercise", "status", "points", "file", "message", "hint", "printed")
    students = [
        {
            "student": row.student,
            "points": row.points,
            "out_of": len(row.marks),
            "marks": [{name: getattr(mark, name) for name in fields} for mark in row.marks],
        }
        for row in rows
    ]
    return json.dumps({"format": FORMAT, "students": students}, indent=2).encode() + b"\n"


def _as_text(name: str) -> str:
    """A spreadsheet would run =1+1, and read 007 as 7, TRUE as a truth and May 5 as a date."""
    name = printable(name)
    dated = name[:3].lower() in _MONTHS and any(map(str.isdigit, name))
    plain = name[:1].isalpha() and not dated and name.strip().lower() not in ("true", "false")
    return name if plain else f"'{name}"
