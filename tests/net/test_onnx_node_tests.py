"""ONNX's own node tests, from the installed package."""

import warnings
from collections import Counter

import numpy as np
import onnx
import pytest

import refimpl
from refimpl.net.onnx.operators import FOLDS, TRANSLATORS

WINDOWS = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")
# These have no layer of their own, and are supported only as far as exporters need them.
PARTLY = ("Cast", "Div")


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def outcome(case, path):
    path.write_bytes(case.model.SerializeToString())
    graph, ((inputs, expected),) = case.model.graph, case.data_sets
    try:
        net = refimpl.load_onnx(path)
        run = net.forward({i.name: as_array(a) for i, a in zip(graph.input, inputs, strict=True)})
    except refimpl.RefimplError:
        return "refused"
    assert graph.output[0].name in run.blobs, case.name
    for output, want in zip(graph.output, map(as_array, expected), strict=True):
        if output.name in run.blobs:
            got = run.blobs[output.name].data
            half = want.dtype.itemsize == 2  # the expected values round every step
            rtol, atol = (2e-2, 1e-3) if half else (case.rtol, max(case.atol, 1e-6))
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                return "wrong"
            if not np.allclose(got.astype(float), want.astype(float), rtol, atol, equal_nan=True):
                return "wrong"
    return "passed"


def in_scope(case):
    """Of float32, and on 2-D images where it has windows."""
    operator, first = case.model.graph.node[0].op_type, case.data_sets[0][0][0]
    first = as_array(first)
    return (
        operator in TRANSLATORS
        and operator not in PARTLY
        and getattr(first, "dtype", None) == np.float32
        and (operator not in WINDOWS or first.ndim == 4)
    )


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    return [
        (case, outcome(case, path))
        for case in cases
        if len(case.model.graph.node) == 1
        and case.model.graph.node[0].op_type in TRANSLATORS | FOLDS
    ]


@pytest.mark.xdist_group("onnx-node-tests")
def test_none_is_wrong(outcomes):
    assert [case.name for case, result in outcomes if result == "wrong"] == []


@pytest.mark.xdist_group("onnx-node-tests")
def test_nearly_all_pass(outcomes):
    counts = Counter(result for case, result in outcomes if in_scope(case))
    refused = [case.name for case, result in outcomes if in_scope(case) and result == "refused"]
    print(counts, refused)
    assert counts["passed"] > 300
    assert counts["passed"] >= 0.95 * counts.total(), refused
