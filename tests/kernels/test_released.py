"""The released manual's program for the GPU still runs."""

from tests.support.released import run_program


def test_the_program_of_the_manual_runs(emulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_program("gpu")
