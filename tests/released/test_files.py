"""Stored files still open, and those that we only write keep their keys and types."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

import refimpl
from refimpl.conformance import verify
from tests.support.released import SAMPLES, assert_same_form, frozen, status_of

CASES = SAMPLES / "cases"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def metadata(path):
    with safe_open(path, "np") as file:
        found = file.metadata()
    return {key: json.loads(text) if text[:1] == "{" else text for key, text in found.items()}


def tensors(path):
    return {name: (a.dtype, a.shape, a.tobytes()) for name, a in load_file(path).items()}


@pytest.mark.parametrize("name", ["strides", "bfloat16", "failure"])
def test_a_case_is_written_back_as_it_was(name):
    path = CASES / f"{name}.safetensors"
    refimpl.Case.load(path).save("again.safetensors")
    assert metadata("again.safetensors").items() >= metadata(path).items()
    assert tensors("again.safetensors") == tensors(path)


def test_a_case_gets_its_layout_back():
    case = refimpl.Case.load(CASES / "strides.safetensors")
    assert case.layer == refimpl.layers.Conv2d(stride=(2, 1), padding=1)
    assert case.inputs[0].transpose(0, 2, 3, 1).flags.c_contiguous
    assert case.grad_outputs[0].strides[1] == 0
    assert case.precision == "tf32"
    assert verify(CASES / "strides.safetensors").passed


def test_a_case_in_bfloat16_is_judged():
    case = refimpl.Case.load(CASES / "bfloat16.safetensors")
    assert (case.inputs[0].dtype.name, case.inputs[1]) == ("bfloat16", None)
    assert verify(CASES / "bfloat16.safetensors").passed


def test_a_saved_failure_still_fails_and_can_be_replayed():
    path = CASES / "failure.safetensors"
    (failure,) = verify(path).failures
    assert failure.case.layer == refimpl.layers.Linear()
    assert status_of("conform", "numpy", "--case", path) == 0


def test_training_resumes_from_a_checkpoint_as_it_did():
    shutil.copy(SAMPLES / "segmenter-2.safetensors", "run.safetensors")
    assert status_of("train", "--resume", "run.safetensors", "--steps", 4) == 0
    later = SAMPLES / "segmenter-4.safetensors"
    found = load_file("run.safetensors")
    for name, expected in load_file(later).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-8, atol=1e-12, err_msg=name)
    assert_same_form(metadata("run.safetensors"), metadata(later))


def assert_written_like(sample):
    written = json.loads(Path("out.json").read_bytes())
    assert written["format"] == sample["format"]
    assert_same_form(written, sample)


def test_a_conformance_report_keeps_its_form():
    def backend(layer, inputs, grad_outputs):
        return (np.tanh(inputs[0]) + 1,), None

    report = refimpl.conform(backend, layers=["Tanh"])
    Path("out.json").write_text(report.to_json(), encoding="utf-8")
    assert_written_like(frozen("../report-1.json"))


def test_grades_keep_their_form():
    answer = SAMPLES / "course" / "exercises" / "ex08_gate.py"
    assert status_of("tutorial", "grade", answer, "--json", "out.json") == 0
    assert_written_like(frozen("../grades-1.json"))


def test_a_benchmark_keeps_its_form(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    flags = "--suite", "layers", "--repeats", 1, "--threads", 1, "--json", "out.json"
    assert status_of("bench", "flatten", *flags) == 0
    sample = frozen("../bench-1.json")
    sample["machine"]["pytorch"] = None
    assert_written_like(sample)
