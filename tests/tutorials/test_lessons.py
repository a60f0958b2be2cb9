"""The lessons run as a student gets them, and their links lead somewhere."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import jupytext
import nbformat
import pytest
from fastapi.testclient import TestClient
from nbclient import NotebookClient

from refimpl.course.catalogue import SOURCES, exercises
from refimpl.course.handouts import VISUALIZER, as_notebook, hand_out
from webapp import create_app

ROOT = Path(__file__).parents[2]
LESSONS = {
    path.stem: path.read_text(encoding="utf-8") for path in sorted(SOURCES.glob("lessons/*.md"))
}
LINKS = [link for text in LESSONS.values() for link in re.findall(r"\]\((http\S+?)\)", text)]
FIGURE = "application/vnd.plotly.v1+json"

# Makes the kernel, and the processes that mark, lack what the base package does not install.
BARE = """
import sys

class Absent:
    def find_spec(name, *_):
        if name in "torch jax numba onnx onnxruntime cupy mpi4py matplotlib pandas".split():
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, Absent)
"""


def execute(name, folder, monkeypatch):
    """Every output of a fresh notebook. An error in any cell raises."""
    hand_out(folder / "course")
    (folder / "sitecustomize.py").write_text(BARE)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(folder), str(ROOT)]))
    monkeypatch.setenv("IPYTHONDIR", str(folder / "ipython"))
    monkeypatch.setenv("TMPDIR", str(folder))
    notebook = nbformat.read(folder / "course" / f"{name}.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": folder / "course"}}).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def printed(outputs, stream="stdout"):
    return "".join(each.text for each in outputs if each.get("name") == stream)


@pytest.mark.parametrize("name", LESSONS)
def test_a_fresh_notebook_runs_to_its_end(name, tmp_path, monkeypatch):
    outputs = execute(name, tmp_path, monkeypatch)
    assert printed(outputs, "stderr") == ""
    assert "not run" not in printed(outputs)
    shown = [each.data for each in outputs if "data" in each]
    assert sum(FIGURE in each for each in shown) >= 2
    source = "".join(each.get("text/html", "") for each in shown)
    assert "/loops.py, line" in source
    assert "/vectorized.py, line" in source
    graded = re.findall(r"^(?:BLANK|FAIL|ERROR)  (ex\d\d_\w+)$", printed(outputs), re.M)
    assert sorted(graded) == sorted(
        n for n, each in exercises().items() if each.lesson == int(name[:2])
    )


@pytest.mark.parametrize("name", [name for name, text in LESSONS.items() if "build(" in text])
def test_without_a_compiler_a_lesson_says_what_it_left_out(name, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setenv("CXX", "no-such-compiler")
    text = printed(execute(name, tmp_path, monkeypatch))
    assert re.search(r"There is no C\S* compiler .* was not run", text)
    assert "agrees with NumPy" not in text
    assert ("UNMARKED  ex12_euclidean" in text) == name.startswith("12")


@pytest.mark.parametrize("name", LESSONS)
def test_a_notebook_has_the_cells_that_jupytext_reads(name):
    ours = nbformat.reads(as_notebook(LESSONS[name]), 4)
    nbformat.validate(ours)
    theirs = jupytext.reads(LESSONS[name], "md")
    assert [(c.cell_type, c.source) for c in ours.cells] == [
        (c.cell_type, c.source) for c in theirs.cells
    ]


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_has_all_its_parts(name):
    text = LESSONS[name]
    for part in ("**By the end you can**", "### On paper", "<details>", f"]({VISUALIZER}/"):
        assert part in text
    linked = re.findall(r"\]\(exercises/(\S+)\)", text)
    assert sorted(linked) == sorted(
        each.file_name for each in exercises().values() if each.lesson == int(name[:2])
    )


@pytest.fixture(scope="module")
def client():
    with TestClient(create_app()) as client:
        yield client


@pytest.mark.parametrize("link", LINKS, ids=lambda link: link.removeprefix(VISUALIZER))
def test_a_link_opens_its_page(link, client):
    assert link.startswith(f"{VISUALIZER}/")
    page = client.get(link.removeprefix(VISUALIZER))
    assert page.status_code == 200
    assert "is left out" not in page.text  # as it says of an edit to a cell that is not there
    parts = urlsplit(link)
    if "cell" in parse_qs(parts.query):
        layer = parts.path.removeprefix("/layers/")
        assert client.get(f"/api/page/{layer}/cell?{parts.query}").status_code == 200


def test_the_wheel_alone_hands_out_and_marks(tmp_path):
    def run(*words, **keywords):
        command = [sys.executable, *map(str, words)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **keywords)

    run("-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = run("-c", "import tutorials; print(tutorials.__file__)", **place).stdout
    assert where.startswith(str(tmp_path / "site"))
    run("-m", "refimpl", "tutorial", "init", "course", **place)
    assert len(list((tmp_path / "course").rglob("*.*"))) == 1 + len(LESSONS) + len(exercises())
    solved = "site/tutorials/solutions/ex08_gate.py"
    assert "PASS" in run("-m", "refimpl", "tutorial", "grade", solved, **place).stdout
