"""Faults that only the shapes of real networks, or a NaN in a weight, bring out."""

import numpy as np
import pytest

import refimpl
from refimpl.conformance.drawing.themes import draw_trials
from refimpl.conformance.judging.examiner import examiner_of
from tests.support.backends import right


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(3, 1, 1), (5, 1, 2), (7, 2, 3)])
def test_a_special_path_for_a_usual_convolution(kernel, stride, padding):
    def backend(layer, inputs, grad_outputs):
        outputs, (dx, *others) = right(layer, inputs, grad_outputs)
        special = (inputs[1].shape[2:], layer) == ((kernel,) * 2, type(layer)(stride, padding))
        return outputs, (dx * np.float32(1.001) if special else dx, *others)

    usual = [t.case for t in draw_trials(refimpl.layers.Conv2d) if "usual" in t.name]
    examiner = examiner_of(backend, None, None)
    assert sum(examiner.examine(case).failed for case in usual) == 2


def test_a_swallowed_nan_in_a_weight():
    def backend(layer, inputs, grad_outputs):
        return right(layer, (inputs[0], np.nan_to_num(inputs[1]), *inputs[2:]), grad_outputs)

    failures = refimpl.conform(backend, layers=["Linear"]).failures
    assert failures
    assert all(np.isnan(failure.case.inputs[1]).any() for failure in failures)
