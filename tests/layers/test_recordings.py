"""The results of real Caffe and PaddlePaddle."""

import numpy as np
import pytest

from refimpl import Case
from tests.support.cases import RECORDINGS, assert_close


def test_all_are_here():
    assert len(RECORDINGS) == 104


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_matches_the_recording(path, backend):
    case = Case.load(path)
    exact = case.precision is None and case.outputs[0].dtype == np.float64
    run = case.layer.forward(*case.inputs, backend=backend, strict=True)
    ours = (*run.outputs, *run.backward(*case.grad_outputs))
    for mine, recorded in zip(ours, (*case.outputs, *case.grad_inputs), strict=True):
        if recorded is not None:
            assert mine.dtype == recorded.dtype
            assert_close(mine, recorded, 1e-12 if exact else 1e-5, floor=0)
