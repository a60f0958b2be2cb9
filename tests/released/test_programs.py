"""The released manual's programs still run, and their assertions hold."""

import shutil

import pytest

from tests.support.released import SAMPLES, run_program

# These run from the slow folders `kernels`, `external` and `mpi`.
ELSEWHERE = {"gpu", "libprocess", "training"}
PAGES = sorted({path.stem for path in SAMPLES.glob("programs/*.py")} - ELSEWHERE)


@pytest.mark.parametrize("page", PAGES)
def test_a_program_of_the_manual_runs(page, tmp_path, monkeypatch, registry):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES / "tiny-resnet.onnx", "resnet18.onnx")
    run_program(page)
