import functools
import multiprocessing
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import refimpl
from refimpl import layers as L
from refimpl.core.running import chunks
from refimpl.core.running import threads as sharing
from refimpl.core.running.backends import Version
from tests.support import strict_cupy

ROWS = np.random.default_rng(0).standard_normal((64, 256)).astype(np.float32)


@pytest.fixture
def threads(monkeypatch):
    """Sets the number of threads, whatever the machine has. ROWS is cut into 16 chunks."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", ROWS.nbytes // 16)
    return lambda count: monkeypatch.setattr(sharing, "thread_limit", lambda: count)


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def everything(layer, *inputs):
    run = layer.forward(*inputs)
    arrays = [*run.outputs, *run.saved.values(), *run.backward(*run.outputs)]
    return [array.tobytes() for array in arrays if array is not None]


def in_chunks(function, x, cuts, shapes, *others):
    """A layer with this forward pass, as if it were built in."""

    class Probe(refimpl.Layer):
        inputs = ("x", "scale?")
        outputs = tuple(shapes)
        forward_vectorized = function

        def plan(self):
            return refimpl.Plan(shapes, cuts=cuts)

    with mock.patch.object(Version, "built_in", True):
        return Probe().forward(x, *others).outputs


def by_rows(step, x=ROWS):
    return in_chunks(step, x, {"x": [0], "y": [0]}, {"y": x.shape})[0]


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2), (0, 2), (0, 1), (1,), (-3,)])
def test_chunks_cover_each_element_once_and_keep_the_other_axes_whole(threads, axes):
    x, seen = np.arange(3 * 37 * 601.0).reshape(3, 37, 601), []

    def step(x):
        seen.append(x)
        return x

    assert_array_equal(in_chunks(step, x, {"x": axes, "y": axes}, {"y": x.shape})[0], x)
    assert len(seen) > 1
    assert sum(part.size for part in seen) == x.size
    for axis in {0, 1, 2} - {axis % 3 for axis in axes}:
        assert {part.shape[axis] for part in seen} == {x.shape[axis]}


def test_results_are_joined_along_their_own_axes_or_else_add_up(threads):
    threads(3)
    cuts = {"x": [0], "scale": [0], "y": [0], "turned": [1]}
    shapes = {"y": ROWS.shape, "turned": ROWS.T.shape, "sums": (256,)}
    y, turned, sums = in_chunks(
        lambda x, scale: (x * scale, x.T, x.sum(0)), ROWS, cuts, shapes, ROWS[:1]
    )
    assert_array_equal(y, ROWS * ROWS[0], strict=True)
    assert_array_equal(turned, ROWS.T, strict=True)
    assert_allclose(sums, ROWS.sum(0), atol=1e-5, strict=True)


def test_a_subclass_that_rewrites_a_pass_gets_the_whole_batch(threads):
    class Centred(L.Tanh):
        @functools.wraps(L.Tanh.forward_vectorized)  # which gives it our module's name
        def forward_vectorized(x, **_):
            return x - x.mean()

    assert_array_equal(Centred().forward(ROWS).output, ROWS - ROWS.mean())


def test_chunks_really_run_side_by_side_on_no_more_threads_than_allowed(threads):
    threads(4)
    meeting, seen = threading.Barrier(4, timeout=20), set()

    def step(x):
        seen.add(threading.current_thread())
        meeting.wait()
        return x

    assert_array_equal(by_rows(step), ROWS)
    assert len(seen) == 4
    assert [thread for thread in seen if thread.is_alive()] == [threading.current_thread()]


def test_sums_are_added_in_order_even_if_the_first_chunk_ends_last(threads):
    threads(3)
    others_ended, order = threading.Semaphore(0), []

    def compute(job):
        if job == 0:
            assert all(others_ended.acquire(timeout=20) for _ in range(2))
        else:
            others_ended.release()
        return job

    sharing.share(compute, order.append, range(16), most=3)
    assert order == list(range(16))


def test_the_floating_point_rules_of_the_caller_hold_on_every_thread(threads):
    threads(2)
    caller, meeting = threading.current_thread(), threading.Barrier(2, timeout=20)

    def compute(a):
        meeting.wait()
        return a if threading.current_thread() is caller else a * 1e30 * 1e30

    buffer = np.getbufsize()
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        sharing.share(compute, len, ROWS[:2], most=2)
    assert np.getbufsize() == buffer


@pytest.mark.parametrize("row", [0, 31, 63])
def test_an_overflow_in_any_chunk_sends_the_pass_to_float64(threads, row):
    threads(3)
    x = ROWS.copy()
    x[row] *= 1e30
    y = L.LocalResponseNorm(1, alpha=1, beta=0.5).forward(x).output
    assert_allclose(y[row], np.sign(x[row]), rtol=1e-6)


SIZED = [
    (L.Conv2d(padding=1), [(5, 16, 30, 30), (24, 16, 3, 3), (24,)]),
    (L.Conv2d(padding=1), [(1, 64, 9, 9), (200, 64, 3, 3)]),
    (L.ConvTranspose2d(2), [(1, 16, 60, 60), (16, 8, 4, 4)]),
    (L.Linear(), [(700, 531), (333, 531), (333,)]),
    (L.MatMul(), [(50_001,), (50_001,)]),
    (L.MatMul(), [(4, 1, 130, 515), (2, 515, 77)]),
    (L.LSTM(), [(2, 37, 300), (37, 171), (37, 171), (684, 300), (684, 171)]),
    (L.Attention(), [(3, 150, 515)] * 3),
    (L.LayerNorm(), [(300, 200), (200,), (200,)]),
    (L.BatchNorm(), [(8, 12, 40, 40), (12,), (12,)]),
    (L.EuclideanLoss(), [(300, 200)] * 2),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("layer", "shapes"), SIZED, ids=[layer.name for layer, _ in SIZED])
def test_no_bit_depends_on_our_threads_or_on_those_of_blas(threads, layer, shapes, dtype):
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(shape).astype(dtype) / 8 for shape in shapes]
    found = []
    for count in (1, 3):
        threads(count)
        with threadpool_limits(count, "blas"):
            found.append(everything(layer, *inputs))
    assert found[0] == found[1]


def test_blas_gets_its_threads_back_after_an_error_too(threads):
    def step(x):
        raise ZeroDivisionError(blas_threads())

    with threadpool_limits(2, "blas"):
        with pytest.raises(ZeroDivisionError) as error:
            by_rows(step)
        assert 1 in error.value.args[0]
        assert set(blas_threads()) == {2}


@pytest.mark.parametrize(
    ("variable", "cores", "blas", "expected"),
    [("3", 8, 4, 3), (" 3,2", 8, 4, 3), ("8", 2, 4, 2), ("8", 8, 1, 1), (None, 3, 4, 3),
     ("", 3, 4, 3), ("0", 3, 4, 3), ("-1", 3, 4, 3), ("many", 3, 4, 3)],
)  # fmt: skip
def test_the_tightest_limit_on_threads_wins(monkeypatch, variable, cores, blas, expected):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if variable is not None:
        monkeypatch.setenv("OMP_NUM_THREADS", variable)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)), raising=False)
    with threadpool_limits(blas, "blas"):
        assert sharing.thread_limit() == expected


def test_callers_on_several_threads_do_not_disturb_each_other(threads):
    threads(2)
    jobs = [(L.Linear(), np.tile(ROWS, (9, 1)) * i, ROWS) for i in range(8)]
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as callers:
        found = list(callers.map(lambda job: everything(*job), jobs))
        assert set(blas_threads()) == {2}
    assert found == [everything(*job) for job in jobs]


def test_where_no_thread_can_start_the_caller_works_alone(threads, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    threads(3)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert_array_equal(L.Tanh().forward(ROWS).output, np.tanh(ROWS))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_another_thread_is_at_work(threads):
    threads(2)
    expected = everything(L.LayerNorm(), ROWS, ROWS[0])
    working, forked = threading.Event(), threading.Event()

    def step(x):
        working.set()
        forked.wait(20)
        return x

    def child():
        assert everything(L.LayerNorm(), ROWS, ROWS[0]) == expected
        assert set(blas_threads()) == {2}

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        other.submit(by_rows, step)
        assert working.wait(20)
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        forked.set()
    process.join(20)
    assert process.exitcode == 0


@pytest.mark.parametrize(
    ("layer", "shapes"),
    [(L.Conv2d(2, 2), [(256, 4, 32, 16), (4, 4, 5, 5)]), (L.LayerNorm(), [(2048, 256), (256,)]),
     (L.MaxPool2d(3, 1), [(16, 32, 32, 32)]), (L.LocalResponseNorm(5), [(1, 4, 512, 256)])],
    ids=["samples", "rows", "planes", "pixels"],
)  # fmt: skip
def test_no_temporary_array_is_nearly_as_large_as_the_input(threads, layer, shapes):
    threads(1)
    inputs = [np.ones(shape, np.float32) for shape in shapes]
    dy = layer.forward(*inputs).output
    tracemalloc.start()
    try:
        run = layer.forward(*inputs)
        kept, peak = tracemalloc.get_traced_memory()
        assert peak - kept < inputs[0].nbytes / 4
        gradients = run.backward(dy)
        kept, peak = tracemalloc.get_traced_memory()
        assert peak - kept < gradients[0].nbytes / 4
    finally:
        tracemalloc.stop()


def test_arrays_on_a_gpu_are_not_cut(threads):
    with strict_cupy.installed() as cupy:
        strict_cupy.calls.clear()
        L.Tanh().forward(cupy.asarray(ROWS), backend="cupy")
    assert strict_cupy.calls.count("tanh") == 1
