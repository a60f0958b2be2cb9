import numpy as np
import refimpl


def backend(layer, inputs, grad_outputs):
    if layer.name != "Tanh":
        raise NotImplementedError
    (x,), (dy,) = inputs, grad_outputs
    y = np.tanh(x)
    return (y,), (np.abs(dy) * (1 - y * y),)  # wrong for a negative dy


report = refimpl.conform(backend, layers=["Tanh", "Sigmoid"], dtypes=["float32"], seed=0)
(failure,) = report.failures
assert not report.passed
assert (failure.cause, failure.case.inputs[0].size) == ("nonlinear-in-upstream", 1)

def leans_high(layer, inputs, grad_outputs):
    run = type(layer)(**layer.options | {"even_window": "high"}).forward(*inputs)
    return run.outputs, run.backward(*grad_outputs)


case = refimpl.layers.LocalResponseNorm.example(size=2)
outputs, _ = leans_high(case.layer, case.inputs, case.grad_outputs)
refimpl.Case(case.layer, case.inputs, outputs=outputs).save("lrn.safetensors")

(failure,) = refimpl.conformance.verify("lrn.safetensors").failures
assert failure.convention == "even_window='high'"
assert refimpl.conformance.verify("lrn.safetensors", conventions=failure.convention).passed

import pytest
from refimpl.conformance import assert_conforms, pytest_cases


@pytest.mark.parametrize("case", pytest_cases(["Tanh"], ["float32", "bfloat16"]))
def test_conforms(case):
    assert_conforms(backend, case)
