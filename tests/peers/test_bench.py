"""`refimpl bench` beside PyTorch, and the chunked code at a size that the loops cannot judge."""

import pytest

from refimpl import layers
from refimpl.bench import checking, pytorch, workloads
from refimpl.bench.measuring import CHANNELS_LAST, PYTORCH
from refimpl.bench.networks import networks
from refimpl.faults import FAULTS
from tests.support.bench import measure

ALL = [*workloads.headline(), *workloads.other_shapes(), *workloads.other_layers(), *networks()]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("workload", ALL, ids=lambda workload: workload.name)
def test_every_workload_agrees_with_pytorch(workload, dtype):
    task = workload.task(dtype)
    ours = task.call("numpy")()
    if not pytorch.knows(task):
        assert checking.own_reference(task)
        return
    theirs = pytorch.call(task, [each is not None for each in ours[len(task.upstream) :]])()
    assert checking.error(ours, theirs) <= checking.tolerance(task, dtype)


def test_both_layouts_are_checked_timed_and_weighed():
    pool = workloads.on(layers.AvgPool2d(2), (4, 16, 64, 64))
    ours, theirs, last = measure(pool, repeats=2)
    assert [m.contender for m in (ours, theirs, last)] == ["numpy", PYTORCH, CHANNELS_LAST]
    assert all(m.correct and len(m.samples) == 2 for m in (ours, theirs, last))
    results = 4 * 16 * (64 * 64 + 32 * 32) * 4  # the bytes of dx and y
    assert results <= theirs.peak_bytes < 2 * results
    assert results <= ours.peak_bytes


def test_channels_last_really_is():
    task = workloads.small()[0].task("float32")
    y = pytorch.call(task, [True] * 3, channels_last=True)()[0]
    assert y.strides[1] == y.itemsize


def test_a_wrong_forward_is_not_timed(monkeypatch):
    fault = FAULTS["lrn_alpha_not_divided"]
    monkeypatch.setattr(layers.LocalResponseNorm, "forward_vectorized", fault.function)
    ours, theirs, _ = measure(workloads.small()[4], repeats=1)
    assert (ours.correct, ours.samples, theirs.correct) == (False, [], True)
