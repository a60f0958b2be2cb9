"""Running one version of one pass: what its function is given, and what it must give back.

Loops get zeroed float64 arrays to fill. Vectorized functions return their results.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import chunks, compiled, device
from .arrays import FLOAT32, FLOAT64, Array, DType, Shape, convert, is_float
from .backends import Version
from .definition import rebound
from .errors import DefinitionError
from .functions import arguments, parameters


@dataclass(frozen=True)
class Result:
    """An array that a pass must produce. For a `many` input, `shape` is a list of shapes."""

    name: str
    shape: Shape | list[Shape] | None  # None: the loops get None
    integer: bool = False


def run_loops(
    version: Version,
    arrays: Mapping[str, Array],
    constants: Mapping[str, object],
    results: Sequence[Result],
    views: Mapping[str, Any],
) -> list[Array]:
    """Call a loop function, and return the arrays that it filled."""
    asked = parameters(version.function)
    filled = {result.name: _zeros(result.shape, result.integer) for result in results}
    if not asked.keys() & filled.keys():
        raise DefinitionError(
            f"{version.function.__name__} must ask for a zeroed array to fill: {', '.join(filled)}."
        )
    for name in rebound(version.function) & asked.keys() & filled.keys():
        raise DefinitionError(
            f"{version.function.__name__} assigns to {name}, and so loses the array that it must "
            f"fill. Write to its cells: {name}[i] = ..., or {name}[()] = ... for a lone number."
        )
    given = {name: _prepare(arrays[name], FLOAT64, "C") for name in arrays if name in asked}
    seen = {
        name: _view(array, views.get(name)) for name, array in {**arrays, **given, **filled}.items()
    }
    chosen = arguments(version.function, {**seen, **constants})
    with np.errstate(all="ignore"):
        if version.backend == "numba":
            returned = compiled.call(version.function, chosen)
        else:
            returned = version.function(**chosen)
    if returned is not None and any(
        not any(each is argument for argument in chosen.values()) for each in _as_list(returned)
    ):
        raise DefinitionError(
            f"{version.function.__name__} returned a new value, but loops fill the arrays "
            f"that they are given ({', '.join(filled)}), one cell at a time."
        )
    return list(filled.values())


def run_vectorized(
    version: Version, arrays: Mapping[str, Array], constants: Mapping[str, object], dtype: DType
) -> list[Array]:
    """Call a vectorized function, in float32 at the least, and return what it returned."""
    gpu = version.backend == "cupy"
    xp = device.cupy() if gpu else np
    asked = parameters(version.function)

    def call(working: DType) -> list[Array]:
        offered = {**arrays, **constants, "xp": xp}
        for name in asked:
            if name in arrays and name not in constants:
                offered[name] = _prepare(arrays[name], working, "K", gpu)
        return _as_list(chunks.call(version.function, arguments(version.function, offered)))

    # A square or a sum may leave float32's range though the result fits. Then go wider.
    if dtype != FLOAT64:
        with suppress(FloatingPointError), np.errstate(all="ignore", over="raise", divide="raise"):
            results = call(FLOAT32)
            if not gpu or version.kernels:  # kernels widen their own sums
                return results
            # A GPU raises nothing, so there the results must tell.
            if all(xp.isfinite(each).all() for each in results if each is not None):
                return results
    with np.errstate(all="ignore"):
        return call(FLOAT64)


def _as_list(returned: Any) -> list[Any]:
    return list(returned) if isinstance(returned, (tuple, list)) else [returned]


def _prepare(array: Array, dtype: DType, order: Any, gpu: bool = False) -> Array:
    """An argument where the function needs it, and read-only: it may be the caller's own."""
    if array is None:
        return None
    if isinstance(array, tuple):
        return tuple(_prepare(each, dtype, order, gpu) for each in array)
    array = convert(array, dtype if is_float(array.dtype) else None, gpu)
    if not gpu:
        array = np.asarray(array, order=order).view()
        array.setflags(write=False)
    return array


def _zeros(shape: Shape | list[Shape] | None, integer: bool) -> Array:
    if isinstance(shape, list):
        return tuple(np.zeros(each) for each in shape)
    return None if shape is None else np.zeros(shape, np.int64 if integer else FLOAT64)


def _view(array: Array, shape: Any) -> Array:
    if array is None or shape is None:
        return array
    if isinstance(array, tuple):
        return tuple(map(_view, array, shape))
    return array.reshape(shape)
