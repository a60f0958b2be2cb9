"""Making a student's folder: a notebook for each lesson, and a file for each exercise."""

import json
import re
from pathlib import Path

from refimpl.core import InputError

from .catalogue import SOURCES, exercises

VISUALIZER = "http://127.0.0.1:8000"  # where `refimpl serve` is by default, and the lessons link

_ANSWER = "# The answer"  # begins a cell that would give away the sum on paper, and so is folded
_CODE = re.compile(r"^```python\n(.*?)\n```$", re.M | re.S)
_ADDRESS = re.compile(r"https?://[\w.:\[\]-]+(/[\w./~-]*)?")


def hand_out(folder: Path, visualizer: str = VISUALIZER) -> dict[Path, bool]:
    """Write whichever files of the course the folder lacks, and say of each whether it is new."""
    if not _ADDRESS.fullmatch(visualizer):
        raise InputError(
            f"the visualizer's address must look like {VISUALIZER}, but is {visualizer!r}."
        )
    files = {"README.md": (SOURCES / "welcome.md").read_text(encoding="utf-8")}
    for lesson in sorted((SOURCES / "lessons").glob("*.md")):
        files[f"{lesson.stem}.ipynb"] = as_notebook(lesson.read_text(encoding="utf-8"))
    files |= {f"exercises/{each.file_name}": each.handout for each in exercises().values()}

    is_new = {}
    for name, text in files.items():
        path = folder / name
        try:
            is_new[path] = _write_new(path, text.replace(VISUALIZER, visualizer.rstrip("/")))
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}.") from error
    return is_new


def as_notebook(markdown: str) -> str:
    """Jupytext's Markdown form as .ipynb, so that handing out needs nothing of Jupyter.

    A fenced block of Python is a code cell, and two blank lines end a cell of prose.
    """
    cells: list[dict[str, object]] = []
    for i, part in enumerate(_CODE.split(markdown)):
        if i % 2:
            folded = {"jupyter": {"source_hidden": True}} if part.startswith(_ANSWER) else {}
            unrun = {"execution_count": None, "outputs": list[object]()}
            cells.append({"cell_type": "code", "source": part, "metadata": folded, **unrun})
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
