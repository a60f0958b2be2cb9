"""A library that was built against version 1 of the header still works."""

import subprocess

import pytest

from tests.support.released import SAMPLES, run_program, status_of


@pytest.fixture(autouse=True)
def library(tmp_path, monkeypatch):
    """No -I, so that the only header in reach is the frozen one beside the source."""
    monkeypatch.chdir(tmp_path)
    source = SAMPLES / "c" / "example.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", "libexample.so"], check=True)


def test_the_program_of_the_manual_runs():
    run_program("libprocess")


def test_it_conforms():
    assert status_of("conform", "libexample.so", "--layers", "ReLU,Linear") == 0
