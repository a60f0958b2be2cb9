"""Running vectorized code a chunk at a time, on several threads.

A formula on a large array sweeps through main memory once for each operation in it. On chunks,
its temporary arrays stay small and in the cache, and each core can take the next chunk.

Where the cuts fall depends on shapes alone, partial sums are added in one order, and BLAS is held
to one thread. So every bit of a result is the same on any number of threads. Small arrays, and
arrays on a GPU, are never cut.
"""

import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar, copy_context
from itertools import pairwise, product
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from ..arrays import FLOAT64, Array, DType, Shape
from . import blas

CHUNK_BYTES = 2**21
IN_FLIGHT_BYTES = 2**24  # the chunks of all threads together; their scratch is a few times that
SHORTEST_RUN = 1024  # neighbours in memory that a cut leaves together
NARROWEST_MATRIX = 256  # rows or columns, below which BLAS slows down

Tile: TypeAlias = tuple[slice, ...]
Axes: TypeAlias = int | Shape
Answer = TypeVar("Answer")
F = TypeVar("F", bound=Callable[..., Any])

_IN_A_CHUNK = ContextVar("refimpl.in_a_chunk", default=False)


def split(
    *names: str, whole: Axes | str = (), into: Sequence[str] = (), sums: int = 0
) -> Callable[[F], F]:
    """Mark a vectorized pass that may be given the arrays in `names` a chunk at a time.

    The function stays as it is written. The rest is as for `apply`, but `whole` may name the
    argument that holds the axes, and `into` names the optional arguments that take the results.
    """

    def mark(function: F) -> F:
        function.chunks = names, whole, into, sums  # type: ignore[attr-defined]
        return function

    return mark


def call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Call a vectorized pass, in chunks if `split` marked it."""
    names, whole, into, sums = getattr(function, "chunks", ((), (), (), 0))
    if not names or arguments[names[0]].nbytes < CHUNK_BYTES:
        return function(**arguments)
    return apply(
        lambda *parts: function(**{**arguments, **dict(zip([*names, *into], parts, strict=True))}),
        *(arguments[name] for name in names),
        whole=arguments[whole] if isinstance(whole, str) else whole,
        into=len(into),
        sums=sums,
    )


def apply(
    step: Callable[..., Answer], *arrays: Array,
    whole: Axes = (), into: int = 0, sums: int = 0, cost: float = 1, least: int = 1,
) -> Answer:  # fmt: skip
    """What `step(*arrays)` gives, for a step that mixes values only along the axes in `whole`.

    The other axes are cut, as `tiles` cuts the first array. The rest have as many axes, or are
    None. The chunks of each result are joined again, but those of the last `sums` are added up.

    The first `into` results are like the first array. To spare a copy, the step gets one more
    argument for each: a place for that result, or None. Either suits NumPy's `out=`.
    """
    cuts = tiles(arrays[0], whole, cost, least)
    if len(cuts) == 1:
        return step(*arrays, *[None] * into)
    first, lock = arrays[0], threading.Lock()
    results = {i: np.empty(first.shape, first.dtype) for i in range(into)}
    dtypes: dict[int, DType | None] = {}  # by position, or under -1 for a lone array

    def compute(tile: Tile) -> list[tuple[int, Array]]:
        places = {i: results[i][tile] for i in range(into)}
        answer = step(*(_chunk(array, tile) for array in arrays), *places.values())
        parts: list[tuple[int, Array]] = list(
            enumerate(answer if isinstance(answer, tuple) else [answer])
        )
        joined = len(parts) - sums
        for i, part in parts:
            dtypes[i if isinstance(answer, tuple) else -1] = getattr(part, "dtype", None)
            if i < joined and part is not None and part is not places.get(i):
                with lock:
                    if i not in results:
                        lengths = zip(tile, part.shape, first.shape, strict=True)
                        shape = [own if cut.stop is None else n for cut, own, n in lengths]
                        results[i] = np.empty(shape, part.dtype)
                results[i][tile] = part
        return [(i, part) for i, part in parts[joined:] if part is not None]

    def add(terms: list[tuple[int, Array]]) -> None:
        for i, term in terms:
            results[i] = np.add(results.get(i, 0), term, dtype=FLOAT64)

    _share(compute, add if sums else None, cuts, first.nbytes * cost)
    found = [
        None if dtype is None else results[max(i, 0)].astype(dtype, copy=False)
        for i, dtype in sorted(dtypes.items())
    ]
    return cast(Answer, found[0] if -1 in dtypes else tuple(found))


def accumulate(
    total: Array | None, step: Callable[[Tile], tuple[Any, Array] | None], like: Array,
    whole: Axes, cost: float, least: int,
) -> None:  # fmt: skip
    """For chunks that overlap. `step` gets a tile of `like`, and says where to add what.

    What no other tile touches, a step may store by itself. If that is all, `total` is None.
    """

    def add(term: tuple[Any, Array] | None) -> None:
        if total is not None and term is not None:
            view = total[term[0]]
            view += term[1]

    cuts = tiles(like, whole, cost, least)
    if len(cuts) == 1:
        add(step(cuts[0]))
    else:
        _share(step, None if total is None else add, cuts, like.nbytes * cost)


def ufunc(function: Any, *arrays: Array) -> Array:
    """`function(*arrays)`, for one NumPy operation on floats: it writes each chunk into place."""
    if max([a.nbytes for a in arrays]) < CHUNK_BYTES or not isinstance(arrays[0], np.ndarray):
        return function(*arrays)
    operands = np.broadcast_arrays(*arrays)
    result = np.empty(operands[0].shape, np.result_type(*arrays))

    def compute(tile: Tile) -> None:
        function(*(operand[tile] for operand in operands), out=result[tile])

    _share(compute, None, tiles(result), result.nbytes)
    return result


def matmul(a: Array, b: Array) -> Array:
    """`a @ b`. Left to its own threads, BLAS would add in an order that depends on their number."""
    if a.size * b.size < 2**13:
        return a @ b
    if min(a.ndim, b.ndim) > 1 and a.shape[-1] == 1:
        return a * b  # outer products, which NumPy would not hand to BLAS
    rows, columns = a.shape[-2] if a.ndim > 1 else 1, b.shape[-1] if b.ndim > 1 else 1
    if not isinstance(a, np.ndarray) or _IN_A_CHUNK.get() or rows * a.shape[-1] * columns < 2**13:
        return a @ b
    with blas.on_one_thread():
        if min(a.ndim, b.ndim) == 1:
            return a @ b
        if a.ndim > 2 and a.shape[:-2] == b.shape[:-2] and a.size > rows * a.shape[-1]:
            return apply(np.matmul, a, b, whole=(-2, -1))
        if rows >= columns and b.size == a.shape[-1] * columns and a.ndim >= b.ndim:
            return apply(lambda a: a @ b, a, whole=-1, least=NARROWEST_MATRIX * a.shape[-1])
        if a.size == rows * a.shape[-1] and b.ndim >= a.ndim:
            return apply(lambda b: a @ b, b, whole=-2, least=NARROWEST_MATRIX * a.shape[-1])
        return a @ b


def tiles(like: Array, whole: Axes = (), cost: float = 1, least: int = 1) -> list[Tile]:
    """Indices that cut an array into chunks: along its first axes, but never those in `whole`.

    `cost` is the scratch that the work needs for each element, and `least` the fewest elements
    that are worth a chunk. Without that, a chunk is never a bundle of short runs.
    """
    most = max(CHUNK_BYTES / like.itemsize / (cost or 1), least)
    if like.size < 1.5 * most or not isinstance(like, np.ndarray) or _IN_A_CHUNK.get():
        return [(slice(None),) * like.ndim]
    kept = {axis % like.ndim for axis in (whole if isinstance(whole, tuple) else [whole])}
    size, cuts = like.size, []
    for axis, length in enumerate(like.shape):
        count = 1
        if axis not in kept and size >= 1.5 * most:
            count = min(round(size / most), length)
            if least == 1 and any(like.shape[a] > 1 for a in kept if a < axis):
                count = max(min(count, math.prod(like.shape[axis:]) // SHORTEST_RUN), 1)
            size //= count
        bounds = [length * i // count for i in range(count + 1)]
        cuts.append([slice(*each) for each in pairwise(bounds)] if count > 1 else [slice(None)])
    return list(product(*cuts))


def _chunk(array: Array | None, tile: Tile) -> Array:
    if array is None:
        return None
    if 1 in array.shape:  # such an axis is broadcast, so each chunk gets it
        tile = tuple(
            cut if n > 1 else slice(None) for cut, n in zip(tile, array.shape, strict=True)
        )
    return array[tile]


def thread_limit() -> int:
    """The least of this thread's cores, OMP_NUM_THREADS, and what NumPy's BLAS is allowed."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    with blas.on_one_thread() as allowed:
        limits = [cores, asked.isdecimal() and int(asked), *allowed]
    return min(limit for limit in limits if limit)


def _share(
    compute: Callable[[Tile], Any], add: Callable[[Any], None] | None,
    cuts: Sequence[Tile], scratch: float,
) -> None:  # fmt: skip
    """Compute the tiles on any threads, and `add` what they give strictly in their order.

    The threads last for one call, so none is shared between callers, or lost in a fork.
    """
    waiting, turn, added = enumerate(cuts), threading.Condition(), 0
    errors: list[BaseException] = []

    def take() -> tuple[int, Tile] | None:
        with turn:
            return None if errors else next(waiting, None)

    def work() -> None:
        nonlocal added
        _IN_A_CHUNK.set(True)
        np.setbufsize(512)  # NumPy copies any row that is shorter than this before it works on it
        try:
            with blas.on_one_thread():
                for number, tile in iter(take, None):
                    terms = compute(tile)
                    if add:
                        with turn:
                            while added != number and not errors:
                                turn.wait()
                            add(terms)
                            added += 1
                            turn.notify_all()
        except BaseException as error:
            with turn:
                errors.append(error)
                turn.notify_all()

    with blas.on_one_thread():
        count = min(thread_limit(), len(cuts), int(IN_FLIGHT_BYTES * len(cuts) / max(scratch, 1)))
        others = []
        with suppress(RuntimeError):  # where no more threads can start, fewer do the work
            for _ in range(count - 1):
                # Each gets a copy of the caller's context, which is where np.errstate lives.
                thread = threading.Thread(target=copy_context().run, args=[work])
                thread.start()
                others.append(thread)
        copy_context().run(work)
        for thread in others:
            thread.join()
    if errors:
        raise errors.pop(0)


# glibc gives freed memory back to the system, and each chunk would fault it in again, page by page.
# It stops that for blocks up to the largest that it has seen freed. This one is never touched.
np.empty(2**25 - 2**16, np.uint8)
