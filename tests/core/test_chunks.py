import multiprocessing
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from refimpl import layers as L
from refimpl.core.running import chunks
from tests.support import strict_cupy

ROWS = np.random.default_rng(0).standard_normal((64, 256)).astype(np.float32)


@pytest.fixture
def threads(monkeypatch):
    """Sets the number of threads, whatever the machine has. ROWS is cut into 16 chunks."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", ROWS.nbytes // 16)
    return lambda count: monkeypatch.setattr(chunks, "thread_limit", lambda: count)


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def everything(layer, *inputs):
    run = layer.forward(*inputs)
    arrays = [*run.outputs, *run.saved.values(), *run.backward(*run.outputs)]
    return [array.tobytes() for array in arrays if array is not None]


@pytest.mark.parametrize("whole", [(), 0, 1, -1, (0, 2), (1, 2)])
def test_tiles_cover_each_element_once_and_keep_the_whole_axes(threads, whole):
    visits = np.zeros((3, 37, 301))
    cuts = chunks.tiles(visits, whole)
    assert len(cuts) > 1
    for tile in cuts:
        visits[tile] += 1
        assert all(visits[tile].shape[a] == visits.shape[a] for a in np.ravel(whole).astype(int))
    assert (visits == 1).all()


def test_apply_joins_places_and_adds_up(threads):
    threads(3)

    def step(a, scale, absent, out):
        return np.multiply(a, scale, out=out), a.argmax(1, keepdims=True), absent, a.sum(0)

    found = chunks.apply(step, ROWS, ROWS[:1], None, whole=1, into=1, sums=1)
    assert_array_equal(found[0], ROWS * ROWS[0], strict=True)
    assert_array_equal(found[1], ROWS.argmax(1, keepdims=True), strict=True)
    assert found[2] is None
    assert_allclose(found[3], ROWS.sum(0), atol=1e-5, strict=True)


def test_chunks_really_run_side_by_side_on_no_more_threads_than_allowed(threads):
    threads(4)
    meeting, seen = threading.Barrier(4, timeout=20), set()

    def step(a):
        seen.add(threading.current_thread())
        meeting.wait()
        return a

    assert_array_equal(chunks.apply(step, ROWS), ROWS)
    assert len(seen) == 4
    assert [thread for thread in seen if thread.is_alive()] == [threading.current_thread()]


def test_sums_are_added_in_order_even_if_the_first_chunk_ends_last(threads):
    threads(3)
    others_ended, order = threading.Semaphore(0), []

    class Total:
        def __getitem__(self, index):
            order.append(index)
            return 0

    def step(tile):
        if tile[0].start == 0:
            assert all(others_ended.acquire(timeout=20) for _ in range(2))
        else:
            others_ended.release()
        return tile[0].start, 1

    chunks.accumulate(Total(), step, ROWS, whole=1, cost=1, least=1)
    assert order == list(range(0, 64, 4))


def test_the_floating_point_rules_of_the_caller_hold_on_every_thread(threads):
    threads(2)
    caller, meeting = threading.current_thread(), threading.Barrier(2, timeout=20)

    def step(a):
        meeting.wait()
        return a.sum() if threading.current_thread() is caller else (a * 1e30 * 1e30).sum()

    buffer = np.getbufsize()
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        chunks.apply(step, ROWS[:8], sums=1)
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
    def step(a):
        raise ZeroDivisionError(blas_threads())

    with threadpool_limits(2, "blas"):
        with pytest.raises(ZeroDivisionError) as error:
            chunks.apply(step, ROWS)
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
        assert chunks.thread_limit() == expected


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

    def step(a):
        working.set()
        forked.wait(20)
        return a

    def child():
        assert everything(L.LayerNorm(), ROWS, ROWS[0]) == expected
        assert set(blas_threads()) == {2}

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        other.submit(chunks.apply, step, ROWS)
        assert working.wait(20)
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        forked.set()
    process.join(20)
    assert process.exitcode == 0


@pytest.mark.parametrize(
    ("layer", "shapes"),
    [(L.Conv2d(2, 2), [(1, 4, 1024, 128), (4, 4, 5, 5)]), (L.LayerNorm(), [(2048, 256), (256,)]),
     (L.MaxPool2d(3, 1), [(16, 32, 32, 32)]), (L.LocalResponseNorm(5), [(1, 4, 512, 256)])],
    ids=["one tall image", "rows", "planes", "pixels"],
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
        assert chunks.tiles(cupy.asarray(ROWS)) == [(slice(None), slice(None))]
