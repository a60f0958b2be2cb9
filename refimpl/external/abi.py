"""refimpl.h as ctypes sees it, and opening a library that follows it."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_void_p
from pathlib import Path
from typing import Any

from refimpl.core import Array, InputError, RefimplError, Shape
from refimpl.core.arrays.device import on_gpu

VERSION = 1
MAX_AXES = 16
MESSAGE_SIZE = 512
OK, UNSUPPORTED = 0, 2
FLOATS = {"float64": 1, "float32": 2, "float16": 4, "bfloat16": 8}  # widest first
DTYPES = {**FLOATS, "int64": 16, "bool": 32}
REQUIRED = ("create", "destroy", "output_shapes", "forward")
OPTIONAL = ("backward", "forward_gpu", "backward_gpu")


class LibraryError(RefimplError, RuntimeError):
    """A shared library cannot be loaded, reports an error, or breaks the contract of refimpl.h."""


class UnsupportedError(LibraryError, NotImplementedError):
    """A library lacks this layer, option or dtype."""


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("ndim", c_int32),
        ("shape", c_int64 * MAX_AXES),
    )


class LayerInfo(ctypes.Structure):
    _fields_ = (
        ("state", c_void_p),
        ("inputs", c_char_p),
        ("outputs", c_int32),
        ("dtypes", c_int32),
    )


class Call(ctypes.Structure):
    _fields_ = (
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("inputs", POINTER(Tensor)),
        ("outputs", POINTER(Tensor)),
        ("grad_outputs", POINTER(Tensor)),
        ("grad_inputs", POINTER(Tensor)),
        ("propagate_down", POINTER(c_uint8)),
        ("stream", c_void_p),
    )


def include_dir() -> Path:
    """The folder of refimpl.h and example.c."""
    return Path(__file__).parent


def locate(path: str | os.PathLike[str]) -> str:
    """The whole path. Given a bare name, the loader would search everywhere but here."""
    return os.path.abspath(os.path.expanduser(path))


def load(path: str) -> ctypes.CDLL:
    """Open a library, once it has this version of the interface and every required function."""
    if not os.path.isfile(path):
        raise LibraryError(f"there is no library at {path}.")
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        raise LibraryError(
            f"{path} cannot be loaded ({str(error).removeprefix(f'{path}: ')}). "
            "A shared library is built with, for example, cc -shared -fPIC."
        ) from error
    # The version comes first: another version may well have other functions.
    if (
        hasattr(library, "refimpl_abi_version")
        and (found := library.refimpl_abi_version()) != VERSION
    ):
        raise LibraryError(
            f"{path} was built for ABI version {found}, but this refimpl has version {VERSION}. "
            f"Rebuild it with {include_dir() / 'refimpl.h'}."
        )
    symbols = [f"refimpl_{name}" for name in ("abi_version", *REQUIRED)]
    if missing := [name for name in symbols if not hasattr(library, name)]:
        raise LibraryError(
            f"{path} does not export {', '.join(missing)}. Define each as refimpl.h declares it. "
            'In C++, include that header or write extern "C".'
        )
    return library


def tensor(shape: Shape, dtype: str, address: int | None = None) -> Tensor:
    if len(shape) > MAX_AXES:
        raise InputError(
            f"a library takes at most {MAX_AXES} axes, but one array has {len(shape)}."
        )
    return Tensor(address, DTYPES[dtype], len(shape), shape)


def describe(array: Array | None) -> Tensor:
    """A dense array, which the caller must keep alive. None is an absent one."""
    if array is None:
        return Tensor()
    address = array.data.ptr if on_gpu(array) else array.ctypes.data
    return tensor(array.shape, array.dtype.name, address)


def pack(items: Sequence[object], kind: Any = Tensor) -> Any:
    """A C array."""
    return (kind * len(items))(*items)
