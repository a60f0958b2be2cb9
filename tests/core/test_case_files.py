import json
import math
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import refimpl
from refimpl import Case, layers


@pytest.fixture
def path(tmp_path):
    return tmp_path / "case.safetensors"


def test_a_case_with_results_comes_back_whole(cls, path):
    case = cls.example()
    run = case.layer.forward(*case.inputs)
    case = replace(
        case, outputs=run.outputs, grad_inputs=run.backward(*case.grad_outputs), precision="float32"
    )
    case.save(path)
    loaded = Case.load(path)
    assert (loaded.layer, loaded.source, loaded.precision) == (case.layer, "refimpl", "float32")
    for group in ("inputs", "grad_outputs", "outputs", "grad_inputs"):
        for a, b in zip(getattr(loaded, group), getattr(case, group), strict=True):
            np.testing.assert_array_equal(a, b, strict=True)


def test_a_transposed_bfloat16_array_is_not_scrambled(path):
    x = np.arange(6).astype(ml_dtypes.bfloat16).reshape(2, 3).T
    Case(layers.Tanh(), (x,)).save(path)
    np.testing.assert_array_equal(Case.load(path).inputs[0], x, strict=True)


def test_an_infinite_option_is_strict_json(path):
    Case(layers.Pad([(1, 1)], -math.inf), (np.ones(2),)).save(path)
    with safe_open(path, "np") as file:
        assert json.loads(file.metadata()["options"]) == {"widths": [[1, 1]], "value": "-inf"}
    assert Case.load(path).layer.value == -math.inf


@pytest.mark.parametrize(
    ("tensor", "changes", "message"),
    [
        ("input.0", {"format": "refimpl-case/2"}, "format is refimpl-case/2.*Upgrade"),
        ("input.0", {"format": "pt"}, "not a case file"),
        ("input.0", {"layer": "Tahn"}, "Did you mean Tanh"),
        ("input.0", {"options": "{"}, "not JSON"),
        ("input.0", {"options": "[1]"}, "JSON object"),
        ("input.0", {"options": '{"axis": 1}'}, "no option 'axis'"),
        ("inputs.0", {}, "a tensor 'inputs.0'"),
        ("output.0", {}, "Missing: x"),
    ],
)
def test_a_bad_file_is_refused_by_name(path, tensor, changes, message):
    save_file({tensor: np.ones(2)}, path, {"format": "refimpl-case/1", "layer": "Tanh"} | changes)
    with pytest.raises(refimpl.RefimplError, match=f"case.safetensors: .*{message}"):
        Case.load(path)


def test_a_missing_or_truncated_file_is_refused(path):
    with pytest.raises(refimpl.RefimplError, match="cannot be read"):
        Case.load(path)
    layers.Tanh.example().save(path)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(refimpl.RefimplError, match="cannot be read"):
        Case.load(path)


def test_a_failed_save_leaves_nothing_behind(path):
    path.mkdir()
    with pytest.raises(refimpl.RefimplError, match="cannot be written"):
        layers.Tanh.example().save(path)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "view",
    [lambda a: a.T, lambda a: a[::2, ::-1], lambda a: np.broadcast_to(a[0], (2, 4))],
    ids=["transposed", "sliced", "broadcast"],
)
def test_the_layout_of_an_input_is_kept(path, view):
    x = view(np.arange(12.0).reshape(3, 4))
    Case(layers.Tanh(), (x,), (x,)).save(path)
    loaded = Case.load(path)
    for array in (*loaded.inputs, *loaded.grad_outputs):
        assert array.strides == x.strides
        np.testing.assert_array_equal(array, x, strict=True)


def save_by_hand(path, tensors, layer="Tanh", **metadata):
    save_file(tensors, path, {"format": "refimpl-case/1", "layer": layer, **metadata})


def test_strides_are_read_as_this_release_writes_them(path):
    x = np.arange(6.0).reshape(2, 3)
    save_by_hand(path, {"input.0": x}, strides='{"input.0": [1, 2]}')
    assert Case.load(path).inputs[0].flags.f_contiguous
    save_by_hand(path, {"input.0": x}, strides='{"input.0": [0, 1]}')  # cannot hold these values
    np.testing.assert_array_equal(Case.load(path).inputs[0], x)


@pytest.mark.parametrize(
    ("x", "layer", "metadata", "message"),
    [
        (np.ones(2), "Tanh", {"strides": '{"input.0": [1000000000000]}'}, "reach at most"),
        (np.ones(2), "Tanh", {"strides": '{"input.0": [1.5]}'}, "1 whole numbers"),
        (np.ones(2), "Tanh", {"options": "[" * 100_000}, "not JSON"),
        (np.ones(2), "Pad", {"options": '{"widths": [[0, 10000000000]]}'}, "The limit for a file"),
        (np.ones(2, ml_dtypes.float8_e4m3fn), "Tanh", {}, "has the dtype F8_E4M3"),
    ],
    ids=["far strides", "odd strides", "deep options", "huge options", "float8"],
)
def test_what_would_not_fit_is_refused(path, x, layer, metadata, message):
    save_by_hand(path, {"input.0": x}, layer, **metadata)
    with pytest.raises(refimpl.RefimplError, match=message):
        Case.load(path)
