import os
import signal
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import refimpl
from refimpl import layers
from refimpl.external import LibraryBackend, LibraryError
from refimpl.external.backend import config_of
from refimpl.external.child import Fences

TANH = layers.Tanh()
GOOD, BAD = np.array([1.0, -2.0]), np.ones(3)  # the probe misbehaves on three elements


@pytest.fixture
def probing(probe, monkeypatch):
    def start(words, **keywords):
        monkeypatch.setenv("PROBE", words)
        return LibraryBackend(probe(), **keywords)

    return start


@pytest.mark.parametrize(
    ("layer", "config"),
    [
        (TANH, "Tanh"),
        (layers.ReLU(1e-7), "ReLU negative_slope=1e-07"),
        (layers.Pad([(1, 2), (3, 4)], -np.inf), "Pad widths=1,2,3,4 value=-inf"),
        (
            layers.MaxPool2d(3, padding=(1, 0)),
            "MaxPool2d kernel_size=3,3 stride=none padding=1,0 dilation=1,1 ceil_mode=false "
            "start=0,0 ties=first",
        ),
    ],
)
def test_the_config_names_the_layer_and_every_option(layer, config):
    assert config_of(layer) == config


def test_the_example_answers_what_it_has_and_declines_the_rest(example):
    x, weight = np.array([[1.0, 2.0]], "f4"), np.array([[1.0, 3.0], [2.0, 4.0]], "f4").T
    with LibraryBackend(example) as backend:
        outputs, gradients = backend(layers.Linear(), (x, weight), (np.array([[1, -1]], "f4"),))
        np.testing.assert_equal(outputs, ([[5, 11]],))
        np.testing.assert_equal(gradients, ([[-2, -2]], [[1, 2], [-1, -2]]))
        assert outputs[0].dtype == gradients[1].dtype == np.float32
        with pytest.raises(NotImplementedError, match="ReLU or Linear"):
            backend(TANH, (x,), (x,))
        with pytest.raises(NotImplementedError, match="only in float64, float32"):
            backend(layers.ReLU(), (x.astype("f2"),), (x,))


@pytest.mark.parametrize(
    ("word", "reason"),
    [
        ("crash", r"libprobe.so crashed \(Segmentation fault\) on this case"),
        ("exit", "exit status 3"),
        ("overrun", r"refimpl_forward wrote past the end of outputs\[0\]"),
        ("underrun", r"wrote before the start of outputs\[0\]"),
        ("scribble", r"changed inputs\[0\]"),
    ],
)
def test_misbehaviour_fails_one_case_and_the_next_still_runs(probing, word, reason):
    with probing(word) as backend:
        with pytest.raises(LibraryError, match=reason):
            backend(TANH, (BAD,), (BAD,))
        np.testing.assert_equal(backend(TANH, (GOOD,), (-GOOD,)), ((2 * GOOD,), (-2 * GOOD,)))


def test_a_hang_is_ended_and_the_next_one_sooner(probing):
    with probing("hang", timeout=2) as backend:
        for seconds in ("2", "0.2"):
            with pytest.raises(LibraryError, match=rf"hung \(no answer in {seconds} s\)"):
                backend(TANH, (BAD,), (BAD,))
    with probing("hang", timeout=5) as backend:
        processes = backend._child._child.pid, backend._child.pid
        assert backend(TANH, (GOOD,), (GOOD,))[0][0].tolist() == [2, -4]
    for process in processes:
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)


def test_a_worker_that_dies_between_cases_costs_one_case(probing):
    with probing("") as backend:
        os.kill(backend._child.pid, signal.SIGTERM)
        with pytest.raises(LibraryError, match="Terminated"):
            backend(TANH, (GOOD,), (GOOD,))
        assert backend(TANH, (-GOOD,), (GOOD,))[0][0].tolist() == [-2, 4]


def test_a_crash_while_loading_is_an_error_here(probe):
    with pytest.raises(LibraryError, match=r"crashed \(Abort.*\) as it was loaded"):
        LibraryBackend(probe("CRASH_ON_LOAD"))


@pytest.mark.parametrize(
    ("word", "reason"), [("in-place", r"backward changed grad_outputs\[0\]"), ("vast", "too large")]
)
def test_other_slips_are_named(probing, word, reason):
    with probing(word) as backend, pytest.raises(LibraryError, match=reason):
        backend(TANH, (GOOD,), (GOOD,))


@pytest.mark.parametrize(("word", "length"), [("one-way", 2), ("longer", 3)])
def test_there_are_no_gradients_without_a_backward_or_after_a_wrong_shape(probing, word, length):
    with probing(word) as backend:
        (output,), gradients = backend(TANH, (GOOD,), (GOOD,))
    assert (output.shape, gradients) == ((length,), None)


def test_printing_bfloat16_and_inputs_that_the_library_lacks(probing, capfd):
    x = BAD.astype(ml_dtypes.bfloat16)
    with probing("print halves unary") as backend:
        (output,), _ = backend(TANH, (x,), (x,))
        with pytest.raises(NotImplementedError, match=r"inputs are \(x\)"):
            backend(layers.Add(), (x, x), (x,))
    assert (output.dtype, output.tolist()) == (x.dtype, [2, 2, 2])
    assert capfd.readouterr().err == "forward was here\n"


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf")])
def test_a_timeout_is_positive_and_finite(example, timeout):
    with pytest.raises(refimpl.OptionError, match="timeout"):
        LibraryBackend(example, timeout=timeout)


def test_the_example_conforms(example):
    with LibraryBackend(example) as backend:
        report = refimpl.conform(backend, layers=["ReLU", "Linear", "Tanh"], dtypes=["float32"])
    assert report.passed, report


def test_the_command_outlives_a_library_that_crashes(probe, monkeypatch, tmp_path):
    monkeypatch.setenv("PROBE", "crash")
    command = [sys.executable, "-m", "refimpl", "conform", probe(), "--layer", "Tanh"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert "crashed (Segmentation fault)" in done.stdout


def test_copying_one_cell_too_many_shows():
    fences = Fences()
    x, y = fences.copy("x", np.ones(3, "f")), fences.zeros("y", (3,), np.dtype("f"))
    np.lib.stride_tricks.as_strided(y, (4,))[:] = np.lib.stride_tricks.as_strided(x, (4,))
    with pytest.raises(refimpl.RefimplError, match="past the end of y"):
        fences.check("forward")
