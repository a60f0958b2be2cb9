import json
import socket

import pytest

import refimpl
from tests.support import student

FILE = student.__file__


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (["tanh"], 0, "PASS  gradient of x: all 12 elements agree"),
        (["MAXPOOL2D", "-o", "kernel_size=3x2", "--backend", "Loops"], 0, "kernel_size=(3, 2)"),
        (["--fault", "conv_flipped_dweight"], 1, "likely cause: flipped"),
        (
            ["LocalResponseNorm", "--fault", "lrn_window_not_mirrored", "-o", "size=3"],
            0,
            "An odd size hides it",
        ),
        ([f"{FILE}:cube", "--backend", "numpy"], 0, "Cube lacks a numpy version"),
        ([f"{FILE}:WrongLoops"], 1, "1 passed, 1 failed"),
        ([f"{FILE}:FixedWidth", "-o", "gain=2"], 2, "no option until it has a type"),
        (["MaxPool2d", "-o", "ties=all"], 1, "likely cause: ties"),
        (["MaxPool2d", "-o", "ties=split"], 0, "valid subgradient"),
        (["Reshape", "-o", "shape=0,4000000000000,4000000000000"], 2, "The limit here is"),
        ([f"{FILE}:Square"], 1, "0.5 times the true gradient"),
        ([f"{FILE}:Broken"], 2, "student.py, line 32, in backward_vectorized: AttributeError"),
        ([f"{FILE}:Sqare"], 2, "Did you mean Square?"),
        (["missing.py:Layer"], 2, "there is no file missing.py"),
        (["Tahn"], 2, "Did you mean Tanh?"),
        (["Conv2d", "-o", "stride=0"], 2, "Conv2d: stride must be"),
        (["Conv2d", "-o", "strid=2"], 2, "Did you mean stride?"),
        (["Conv2d", "-o", "stride"], 2, "NAME=VALUE"),
        (["Conv2d", "-o", "padding=99999"], 2, "The limit here is"),
        (["Tanh", "--backend", "torch"], 2, "no backend 'torch'"),
        (["Tanh", "--fault", "conv_dbias_mean"], 2, "a fault of Conv2d"),
        (["SequenceMax", "-o", "output_max_index=true"], 2, "no backward pass"),
        ([], 2, "name one layer"),
    ],
)
def test_check(run, arguments, status, expected):
    code, output = run("check", *arguments)
    assert (code, expected in output) == (status, True), output


def test_check_all(run):
    code, output = run("check", "--all")
    assert (code, output.splitlines()[-1]) == (
        0,
        f"{len(refimpl.LAYERS)} passed, 0 failed, 0 inconclusive",
    )


def test_check_as_json(run):
    code, output = run("check", f"{FILE}:Square", "--json")
    report = json.loads(output)
    assert (code, report["layer"], report["wrong"], report["cause"]) == (1, "Square", [0], "scale")


def test_check_a_case_file(run, tmp_path):
    refimpl.Case(refimpl.layers.MaxPool2d(2), ([[[[1.0, 1], [0, 0]]]],)).save(
        tmp_path / "tie.safetensors"
    )
    assert run("check", tmp_path / "tie.safetensors")[0] == 0
    assert "likely cause: ties" in run("check", tmp_path / "tie.safetensors", "-o", "ties=all")[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(:", "mine.py, line 1: SyntaxError"),
        ("import nothing_of_the_kind", "mine.py, line 1, in <module>: ModuleNotFoundError"),
        ("x = 1", "defines no subclass"),
        ("raise SystemExit(0)", "called exit()"),
    ],
)
def test_a_file_that_does_not_load(run, tmp_path, text, message):
    (tmp_path / "mine.py").write_text(text)
    code, output = run("check", tmp_path / "mine.py")
    assert (code, message in output) == (2, True), output


def test_a_file_as_notepad_saves_it(run, tmp_path):
    path = tmp_path / "my layers.py"
    with open(FILE, encoding="utf-8") as source:
        path.write_text(source.read(), encoding="utf-8-sig", newline="\r\n")
    assert run("check", f"{path}:Cube")[0] == 0


def test_serve_on_a_busy_port(run):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        code, output = run("serve", "--port", busy.getsockname()[1])
    assert (code, "Try another --port" in output) == (2, True)
