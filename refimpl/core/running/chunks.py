"""Running a vectorized pass on a large batch, a chunk at a time.

A formula on whole arrays sweeps through main memory once for each operation, and its temporary
arrays are as large as the batch. On chunks they stay small and in the cache, and each core can take
the next chunk. The formula knows nothing of this: its layer's `Plan.cuts` says where to cut.

Where the cuts fall depends on shapes alone, partial sums are added in one order, and BLAS is held
to one thread. So every bit of a result is the same on any number of threads.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise, product
from typing import Any, TypeAlias

import numpy as np

from ..arrays import FLOAT64, Array, DType, Shape
from ..definition.slots import Slot
from . import blas, threads
from .backends import Version
from .binding import Binding

CHUNK_BYTES = 2**20  # of the largest array of a chunk
IN_FLIGHT_BYTES = 2**26  # of the chunks of all threads together. Their scratch is a few times that
TIMES_THE_WEIGHTS = 2  # the least size of a chunk, since it reads them and adds to their gradients
SHORTEST_RUN = 256  # neighbours in memory that a cut leaves together
FEW_FOR_BLAS = 1024  # elements of an array, below which BLAS would start no threads

Chunk: TypeAlias = tuple[slice, ...]  # a slice for each of the axes that may be cut


def call(version: Version, binding: Binding, dtype: DType) -> Any:
    """What the pass would return for the whole arrays, which are on the host and in `dtype`."""
    sizes = [array.size for array in binding.arrays.values() if array is not None]
    sizes += [math.prod(shape or ()) for shape in binding.plan.shapes.values()]
    scratch = max(*sizes, binding.plan.scratch) * dtype.itemsize
    if scratch > CHUNK_BYTES and len(chunks := _cut(binding, dtype.itemsize)) > 1:
        return _in_chunks(version, binding, chunks, IN_FLIGHT_BYTES * len(chunks) // scratch)
    with blas.on_one_thread() if max(sizes) >= FEW_FOR_BLAS else nullcontext():
        return version.function(**binding.arguments(version.function))


def _cut(binding: Binding, itemsize: int) -> list[Chunk]:
    """Along the first of the axes that may be cut, and the next ones if that is not enough."""
    cuts, shapes = binding.plan.cuts, binding.shapes
    sizes = {slot: math.prod(shape) for slot, shape in shapes.items()}
    largest = max((s for s in sizes if s.declared in cuts), key=sizes.__getitem__, default=None)
    if largest is None or not sizes[largest]:
        return []
    whole = max((size for slot, size in sizes.items() if slot.declared not in cuts), default=0)
    chunk_size = max(CHUNK_BYTES / itemsize, TIMES_THE_WEIGHTS * whole)
    wanted = max(sizes[largest], binding.plan.scratch) / chunk_size

    shape, slices = shapes[largest], []
    axes = [axis % len(shape) for axis in cuts[largest.declared] if axis >= -len(shape)]
    for axis in cuts[largest.declared]:
        count = min(round(wanted), _length(shape, axis))
        # Behind an axis that stays whole, a chunk is many runs of memory. Short ones are slow.
        if count > 1 and any(n > 1 and a not in axes for a, n in enumerate(shape[:axis])):
            count = min(count, math.prod(shape[axis:]) // SHORTEST_RUN)
        if count > 1:
            wanted /= count
            bounds = [shape[axis] * i // count for i in range(count + 1)]
            slices.append([slice(*each) for each in pairwise(bounds)])
        else:
            slices.append([slice(None)])
    return list(product(*slices))


def _in_chunks(version: Version, binding: Binding, chunks: list[Chunk], most: int) -> list[Array]:
    """A result that has all the axes that were cut is joined again. Any other adds up."""
    cuts, shapes, function = binding.plan.cuts, binding.shapes, version.function
    slots = binding.slots.results(version.direction)
    given = binding.read_by(function)
    tables = {name: binding.constants[name] for name in cuts.keys() & binding.constants.keys()}
    results: dict[Slot, Array] = {}
    dtypes: dict[Slot, DType] = {}

    def part_of(array: Array, name: str, chunk: Chunk) -> Array:
        return None if array is None else array[_index(array.shape, cuts.get(name, ()), chunk)]

    def compute(chunk: Chunk) -> list[tuple[Array, Array]]:
        arrays = {slot: part_of(array, slot.declared, chunk) for slot, array in given.items()}
        constants = {name: part_of(table, name, chunk) for name, table in tables.items()}
        returned = function(**binding.extended(arrays, **constants).arguments(function))
        terms = []
        for slot, part in zip(slots, as_list(returned), strict=False):
            if part is None or slot not in shapes or not binding.constants.get(slot.flag, True):
                continue
            joins = _spans(shapes[slot], cuts.get(slot.declared, ()), chunk)
            if slot not in results:
                make, dtype = (np.empty, part.dtype) if joins else (np.zeros, FLOAT64)
                results.setdefault(slot, make(shapes[slot], dtype))  # unless a thread was quicker
                dtypes[slot] = part.dtype
            place = part_of(results[slot], slot.declared, chunk)
            if joins:
                place[...] = part
            else:
                terms.append((place, part))
        return terms

    def add(terms: list[tuple[Array, Array]]) -> None:
        for place, term in terms:
            place += term

    threads.share(compute, add, chunks, most)
    return [results[s].astype(dtypes[s], copy=False) if s in results else None for s in slots]


def as_list(returned: Any) -> list[Any]:
    """What a pass returned. A lone array is one result."""
    return list(returned) if isinstance(returned, tuple | list) else [returned]


def _length(shape: Shape, axis: int) -> int:
    """As in broadcasting, an axis that an array lacks has length 1."""
    return shape[axis] if axis >= -len(shape) else 1


def _index(shape: Shape, axes: Sequence[int], chunk: Chunk) -> tuple[Any, ...]:
    """Where a chunk lies in an array. Every chunk gets the whole of an axis of length 1."""
    index = [slice(None)] * len(shape)
    for axis, cut in zip(axes, chunk, strict=False):
        if _length(shape, axis) > 1:
            index[axis] = cut
    return *index, ...


def _spans(shape: Shape, axes: Sequence[int], chunk: Chunk) -> bool:
    """Whether each chunk has a part of this array to itself."""
    lengths = [_length(shape, axis) for axis in axes] or [1] * len(chunk)
    return all(n > 1 or cut == slice(None) for n, cut in zip(lengths, chunk, strict=True))


# glibc gives freed memory back to the system, and each chunk would fault it in again, page by page.
# It stops that for blocks up to the largest that it has seen freed. This one is never touched.
np.empty(2**25 - 2**16, np.uint8)
