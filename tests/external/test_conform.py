"""refimpl conform, on shared libraries."""

import subprocess
import sys

import pytest

import refimpl
from refimpl.external import include_dir

LOOP = "    set(&call->grad_inputs[0], i, closed ? leak(dy, slope) : dy);"


@pytest.fixture
def spoiled(build, tmp_path):
    """The example, with a statement added to the loop of ReLU's backward."""

    def spoiled(statement):
        source = (include_dir() / "example.c").read_text()
        assert LOOP in source
        (tmp_path / "spoiled.c").write_text(source.replace(LOOP, f"{statement}\n{LOOP}"))
        return build(tmp_path / "spoiled.c")

    return spoiled


def command(*arguments, cwd):
    words = [sys.executable, "-m", "refimpl", "conform", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, cwd=cwd, timeout=300)


def test_the_example_passes_what_it_has(example, tmp_path):
    done = command(example, "-l", "ReLU,Linear,Tanh", "-d", "float32,float16", cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    rows = {line.split()[0]: line for line in done.stdout.splitlines() if line.strip()}
    assert all(
        " pass " in rows[name] and "unsupported" in rows[name] for name in ("ReLU", "Linear")
    )
    assert " pass " not in rows["Tanh"]


def test_a_slight_fault_past_a_tile_is_shrunk(spoiled):
    (failure,) = refimpl.conform(spoiled("if (i >= 64) dy *= 1.001;"), "ReLU").failures
    assert 65 <= failure.case.inputs[0].size <= 80


@pytest.mark.parametrize(
    ("statement", "message"), [("abort();", "crashed"), ("for (volatile int on = 1; on;);", "hung")]
)
def test_a_crash_or_a_hang_is_a_failed_case(spoiled, statement, message):
    library = spoiled(f"if (refimpl_size(&call->inputs[0]) == 1025) {{ {statement} }}")
    report = refimpl.conform(library, "ReLU,Tanh", timeout=2)
    assert message in report.failures[0].message
    assert report.table["ReLU"]["float32"].counts["pass"] > 100
    assert report.table["Tanh"]["float32"].status == "unsupported"


def test_a_missing_symbol_is_named(build, tmp_path):
    (tmp_path / "empty.c").write_text("int nothing;")
    done = command(build(tmp_path / "empty.c"), cwd=tmp_path)
    assert done.returncode == 2
    assert "refimpl_" in done.stderr
    assert "Traceback" not in done.stderr
