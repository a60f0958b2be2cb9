"""Turning what callers pass into arrays, and the rules of precision."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from ..errors import InputError
from .device import on_gpu, to_gpu, to_host

Array: TypeAlias = Any  # a NumPy array, or a CuPy one
Shape: TypeAlias = tuple[int, ...]
Gradients: TypeAlias = tuple[Array | None, ...]  # one for each input
DType: TypeAlias = np.dtype[Any]

FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


def is_float(dtype: DType) -> bool:
    """True for bfloat16 too, which NumPy does not count among its floats."""
    return dtype.kind == "f" or (dtype.kind == "V" and dtype.name == "bfloat16")


def as_real(value: object, name: str) -> Array:
    """`value` as an array of real numbers, with no copy if it is one already."""
    if type(value) is np.ndarray and value.dtype.kind in "fbiu":
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise InputError(f"{name} is a masked array, whose mask would be ignored. Use .filled().")
    try:
        array: Array = value if on_gpu(value) else np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biu" and not is_float(array.dtype):
        kinds = {"c": "complex numbers", "O": "Python objects", **dict.fromkeys("UST", "text")}
        found = kinds.get(array.dtype.kind, "other values")
        raise InputError(f"{name} must hold real numbers, but holds {found} (dtype {array.dtype}).")
    return array


def as_indices(value: object, name: str) -> Array:
    """`value` as int64 on the host, where its range can be checked."""
    array = to_host(as_real(value, name))
    if array.dtype.kind == "b":
        raise InputError(f"{name} must hold whole numbers, but holds booleans.")
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int64, copy=False)
    refuse_where(whole != array, array, name, "a whole number that fits in 64 bits")
    return whole


def as_mask(value: object, name: str) -> Array:
    """`value` as booleans. Zeros and ones will do."""
    array = as_real(value, name)
    if array.dtype.kind == "b":
        return array
    array = to_host(array)
    refuse_where((array != 0) & (array != 1), array, name, "True or False")
    if is_float(array.dtype) and array.size and not array.any():
        raise InputError(
            f"{name} is all 0.0, which means 'everything' in an additive mask and 'nothing' "
            "in a boolean one. Pass booleans."
        )
    return array.astype(bool)


def refuse_where(bad: Array, array: Array, name: str, expected: str) -> None:
    """Raise an error that names the first bad element, if there is one."""
    if bad.any():
        index = np.unravel_index(to_host(bad).argmax(), bad.shape)
        where = f"[{', '.join(map(str, index))}]" if index else ""
        raise InputError(f"{name}{where} is {to_host(array)[index]}, but must be {expected}.")


def widest(arrays: Iterable[Array]) -> DType:
    """The dtype of the results of these inputs. Integers count as float64."""
    dtypes = {array.dtype for array in arrays}
    if FLOAT64 in dtypes or not dtypes or any(not is_float(d) or d.itemsize >= 8 for d in dtypes):
        return FLOAT64
    if len(dtypes) > 1:
        return FLOAT32  # also the narrowest type that holds both float16 and bfloat16
    only: DType = dtypes.pop().newbyteorder("=")
    return only


def convert(array: Array, dtype: DType | None, gpu: bool) -> Array:
    """`array` in this dtype (None keeps its own) and place, with no copy if it is so already."""
    if not gpu and type(array) is not np.ndarray:
        array = to_host(array)
    if dtype is not None and array.dtype != dtype:
        with np.errstate(over="ignore"):
            array = array.astype(dtype)
    return to_gpu(array) if gpu else array
