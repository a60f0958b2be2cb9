"""Making a student's folder: a notebook for each lesson, and a file for each exercise."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from refimpl.core import InputError

from .catalogue import SOURCES, exercises

VISUALIZER = "http://127.0.0.1:8000"  # where `refimpl serve` is by default, and the lessons link

_ANSWER = "# The answer"  # begins a cell that would give away the sum on paper, and so is folded
_CODE = re.compile(r"^```python\n(.*?)\n```$", re.M | re.S)
_ADDRESS = re.compile(r"https?://[\w.:\[\]-]+(/[\w./~-]*)?")


@dataclass(frozen=True)
class Handed:
    written: list[Path]
    kept: list[Path]  # they were there already


def hand_out(folder: Path, visualizer: str = VISUALIZER) -> Handed:
    """Write whichever files of the course the folder lacks."""
    if not _ADDRESS.fullmatch(visualizer):
        raise InputError(
            f"the visualizer's address must look like {VISUALIZER}, but is {visualizer!r}."
        )
    files = {"README.md": (SOURCES / "welcome.md").read_text(encoding="utf-8")}
    for lesson in sorted((SOURCES / "lessons").glob("*.md")):
        files[f"{lesson.stem}.ipynb"] = as_notebook(lesson.read_text(encoding="utf-8"))
    files |= {f"exercises/{each.file_name}": each.handout for each in exercises().values()}

    handed = Handed([], [])
    for name, text in files.items():
        path = folder / name
        try:
            is_new = _write_new(path, text.replace(VISUALIZER, visualizer.rstrip("/")))
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}.") from error
        (handed.written if is_new else handed.kept).append(path)
    return handed


def as_notebook(markdown: str) -> str:
    """Jupytext's Markdown form as .ipynb, so that handing out needs nothing of Jupyter.

    A fenced block of Python is a code cell, and two blank lines end a cell of prose.
    """
    cells: list[dict[str, object]] = []
    for i, part in enumerate(_CODE.split(markdown)):
        if i % 2:
            folded = {"jupyter": {"source_hidden": True}} if part.startswith(_ANSWER) else {}
            code: dict[str, object] = {
                "source": part,
                "metadata": folded,
                "execution_count": None,
                "outputs": [],
            }
            cells.append({"cell_type": "code", **code})
        else:
            pieces = (each.strip("\n") for each in part.split("\n\n\n"))
            cells += [{"cell_type": "markdown", "source": each} for each in pieces if each]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = {
        "cells": [{"id": f"cell-{i}", "metadata": {}} | cell for i, cell in enumerate(cells)],
        "metadata": {"kernelspec": kernel},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def _write_new(path: Path, text: str) -> bool:
    """False if something has this name already, even a link that leads nowhere."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        file = path.open("x", encoding="utf-8")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(text)
    except BaseException:
        path.unlink()  # or the next run would take half a file for the student's work
        raise
    return True
