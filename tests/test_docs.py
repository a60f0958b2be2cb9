"""The manual is true."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from refimpl import manual

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if (
        blocks := re.findall(
            r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S
        )
    )
}


@pytest.mark.parametrize(("name", "text"), manual.pages().items(), ids=manual.pages())
def test_a_generated_page_is_current(name, text):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == text, "run `make docs`"


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_python_of_a_page_runs_and_its_assertions_hold(name, tmp_path, monkeypatch, registry):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(EXAMPLES[name])
    assert "assert" in code
    Path("page.py").write_text(code, encoding="utf-8")
    runpy.run_path("page.py")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_crf_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["crf_cleanup.py", str(tmp_path / "crf.png")])
    runpy.run_path(str(ROOT / "examples" / "crf_cleanup.py"), run_name="__main__")
    wrong = [float(share) for share in re.findall(r"([\d.]+)% of pixels", capsys.readouterr().out)]
    assert wrong[-1] < wrong[0] / 4
    assert (tmp_path / "crf.png").stat().st_size > 10_000
