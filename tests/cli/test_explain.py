import json

import numpy as np
import pytest

from refimpl import Case, layers
from tests.support import student

FILE = student.__file__


@pytest.mark.parametrize(
    "cell",
    [
        ["grad_input.0", "1,2"],
        ["grad_input.0", "1", "2"],
        ["GRAD_INPUT.0", "(1, 2)"],
        ["dx[1, 2]"],
        ["dx[1][2]"],
        ["dx[-2,-2]"],
    ],
)
def test_a_cell_is_named_as_people_write_it(run, cell):
    status, output = run("explain", "tanh", *cell)
    case = layers.Tanh.example()
    slope = 1 - np.tanh(case.inputs[0][1, 2]) ** 2
    assert status == 0
    assert "dx[1, 2] = dy[1, 2] · slope" in output
    assert f"= {case.grad_outputs[0][1, 2] * slope:.4g}" in output
    assert "return 1 - y**2" in output


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (["LSTM"], 0, "saved.gates"),
        (["EuclideanLoss", "output.0"], 0, "difference₁ = a[0, 0] - b[0, 0]"),
        (["ReLU", "y", "0,1", "-o", "negative_slope=0.1"], 0, "negative_slope · x[0, 1]"),
        (["MultiStageCRF", "grad_input.4", "0"], 0, "more intermediates"),
        ([f"{FILE}:Cube", "dx", "0,0"], 0, "3 · x[0, 0]² · dy[0, 0]"),
        ([f"{FILE}:Square", "y", "0,0"], 2, "it has no forward_loops"),
        ([FILE, "y", "0,0"], 2, "Name one, as in"),
        (["Tanh", "y", "1.5"], 2, "a cell is an array and whole numbers"),
        (["Tanh", "y"], 2, "an index has 2 numbers"),
        (["Tanj", "y"], 2, "Did you mean Tanh?"),
    ],
)
def test_messages(run, arguments, status, expected):
    found, output = run("explain", *arguments)
    assert (found, expected in output) == (status, True), output


def test_all_leaves_nothing_out(run):
    assert "... " not in run("explain", "MultiStageCRF", "grad_input.4", "0", "--all")[1]


def test_a_case_file_is_explained_in_strict_json(run, tmp_path):
    path = tmp_path / "case.safetensors"
    Case(layers.Add(), (np.array([np.inf, 1]), np.array([2.0]))).save(path)
    status, output = run("explain", path, "output.0", "0", "--json")
    cell = json.loads(output, parse_constant=pytest.fail)
    assert (status, cell["value"]) == (0, "Infinity")
    assert cell["reads"] == [["input.0", [0]], ["input.1", [0]]]
    assert cell["text"] == "y[0] = a[0] + b[0] = inf + 2 = inf"
