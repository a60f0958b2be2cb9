"""The adapters that need no other framework. Those that do are in tests/peers."""

import sys

import numpy as np
import pytest

import refimpl
from refimpl import layers
from refimpl.conformance import adapters
from tests.support import student


@pytest.mark.parametrize("name", ["loops", "NumPy"])
def test_our_own_backends_conform(name):
    assert refimpl.conform(name, layers=["Dropout"]).passed


def test_each_runs_its_own_version_and_never_a_fallback():
    case = student.WrongLoops.example()
    arguments = case.layer, case.inputs, case.grad_outputs
    np.testing.assert_array_equal(adapters.load("loops")(*arguments)[1][0], case.grad_outputs[0])
    assert (abs(adapters.load("numpy")(*arguments)[1][0]) < abs(case.grad_outputs[0])).all()
    with pytest.raises(NotImplementedError, match="Cube has no numpy version"):
        adapters.load("numpy")(student.Cube(), case.inputs, case.grad_outputs)


def test_indices_have_no_backward_pass():
    case = layers.SequenceMax.example(output_max_index=True)
    outputs, gradients = adapters.load("numpy")(case.layer, case.inputs, case.grad_outputs)
    assert (outputs[0].dtype, gradients) == (np.int64, None)


def test_a_missing_framework_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "refimpl.conformance.adapters.onnxruntime", raising=False)
    with pytest.raises(refimpl.BackendError, match="pip install onnx onnxruntime"):
        adapters.load("onnxruntime")
