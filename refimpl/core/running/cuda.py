"""Compiling and launching CUDA kernels through CuPy. cuda.cuh is the other half.

CuPy passes a kernel whatever bytes it is given. So arguments here go by name, and each is checked
against the kernel's signature, and converted to the type that it declares.
"""

import re
from dataclasses import astuple, dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import FLOAT32, FLOAT64, Array, DType, device
from ..errors import DefinitionError, InputError, LimitError

WARP = 32
BLOCK = 256  # threads
LARGEST_TEAM = 512  # a block this large may still use 128 registers for each thread
MOST_BLOCKS = 2**31 - 1
NARROW = 2**30  # below this, indices are 32 bits, with room for a sum of two

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)
_C_NAMES = {FLOAT32: "float", FLOAT64: "double", _INT32: "int", _INT64: "Int64"}
_SCALARS = {"double": np.float64, "Int64": np.int64, "bool": np.bool_}
_INCLUDE = re.compile(r'^#include "(.+)"$', re.M)
_KERNEL = re.compile(r'^extern "C" __global__ void (\w+)\(([^)]*)\)', re.M)


@dataclass(frozen=True)
class Kernels:
    """The kernels of one .cu file. Each form of it is compiled when it is first launched."""

    path: Path

    def launch(self, name: str, count: int, team: int | None = None, /, **given: Any) -> None:
        """Run `count` threads, or as many teams of `team` threads, on the current stream.

        The kernel's first parameter gets `count`. A struct is given as a dataclass of lengths.
        """
        (first, _), *declared = signatures(self.path)[name].items()
        if given.keys() != dict(declared).keys():
            raise DefinitionError(
                f"the kernel {name} takes ({', '.join(dict(declared))}), "
                f"but was given ({', '.join(given)})."
            )
        if count == 0:
            return  # CuPy would round an empty grid up to one block
        typed: list[tuple[str, str, Any]] = [(first, "Index", count)]
        typed += [(key, kind, given[key]) for key, kind in declared]
        real = next(v.dtype for _, kind, v in typed if kind.endswith("<real>") and v is not None)
        index = _INT32 if max(_reach(kind, value) for _, kind, value in typed) < NARROW else _INT64
        values = tuple(_argument(f"{name}'s {k}", kind, v, real, index) for k, kind, v in typed)
        kernel = _compiled(device.cupy().RawModule, self.path, name, options(real, index))
        kernel(*_geometry(count, team), values)


def team_for(length: int) -> int:
    """The threads that share a dense line: a warp if they all have work, then 16 cells each."""
    wanted = max(min(length, WARP), length // 16, 1)
    return min(1 << (wanted - 1).bit_length(), LARGEST_TEAM)


def options(real: DType, index: DType) -> tuple[str, ...]:
    return "--std=c++17", f"-DREAL={_C_NAMES[real]}", f"-DINDEX={_C_NAMES[index]}"


@cache
def source(path: Path) -> str:
    """A file with its headers pasted in: CuPy's cache would not notice a change to one."""
    text = path.read_text(encoding="ascii")
    return _INCLUDE.sub(lambda match: source(path.parent / match[1]), text)


@cache
def signatures(path: Path) -> dict[str, dict[str, str]]:
    """For each kernel, the type of each parameter."""
    return {
        name: {key: kind for kind, key in map(str.split, parameters.split(","))}
        for name, parameters in _KERNEL.findall(source(path))
    }


@cache
def _compiled(raw_module: Any, path: Path, name: str, flags: tuple[str, ...]) -> Any:
    return raw_module(code=source(path), options=flags).get_function(name)


def _geometry(count: int, team: int | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The grid and the block."""
    block: tuple[int, ...]
    if team is None:
        block = (min(count, BLOCK) + -min(count, BLOCK) % WARP,)
    else:
        block = (team, BLOCK // team if team <= WARP else 1)
    blocks = -(-count // block[-1])
    if blocks > MOST_BLOCKS:
        raise LimitError(f"this needs {blocks:,} blocks, but a GPU launches {MOST_BLOCKS:,}.")
    return (blocks,), block


def _reach(kind: str, value: Any) -> int:
    """The largest index that a kernel may work out from this argument."""
    if value is None or kind in _SCALARS:
        return 0
    if kind in ("Index", "Length"):
        return abs(int(value))
    return int(value.size) if kind.endswith(">") else 2 * sum(_lengths(value))


def _argument(what: str, kind: str, value: Any, real: DType, index: DType) -> Any:
    if kind in _SCALARS:
        return _SCALARS[kind](value)
    if kind == "Index":
        return index.type(value)
    if kind.endswith(">"):
        return None if value is None else _array(what, kind, value, real)
    return _struct(_lengths(value), index)


def _array(what: str, kind: str, array: Array, real: DType) -> Array:
    cupy = device.cupy()
    access, element = kind.removesuffix(">").split("<")
    dtype = real if element == "real" else np.dtype(_SCALARS[element])
    if not device.on_gpu(array) or array.dtype != dtype:
        raise DefinitionError(f"{what} must be a CuPy array of {dtype}, but is {array!r:.80}.")
    if array.size and array.data.device_id != (current := cupy.cuda.runtime.getDevice()):
        raise InputError(
            f"an array is on GPU {array.data.device_id}, but the current one is {current}. "
            "Call the layer inside `with array.device:`."
        )
    if array.flags.c_contiguous:
        return array
    if access == "Out":
        raise DefinitionError(f"{what} is written, so it must be dense and row-major.")
    return cupy.ascontiguousarray(array)  # a kernel knows nothing of strides


@lru_cache(maxsize=1024)
def _lengths(value: Any) -> tuple[int, ...]:
    numbers = astuple(value) if hasattr(value, "__dataclass_fields__") else value
    return tuple(np.ravel(numbers).tolist())


@lru_cache(maxsize=1024)
def _struct(lengths: tuple[int, ...], index: DType) -> Array:
    """cuda.cuh's `Length`s in a row. CuPy passes a NumPy array of one record by value.

    With 2^shift the first power of two that is at least d, and n under half the range of a word,
    n // d is (n · ceil(2^(bits + shift) / d)) >> (bits + shift). That factor has one bit more
    than a word, always set, which the kernel makes up for by adding n.
    """
    bits, words = 8 * index.itemsize, []
    for length in lengths:
        divisor = max(length, 1)
        shift = (divisor - 1).bit_length()
        words += [length, -(-(1 << (bits + shift)) // divisor) - (1 << bits), shift]
    return np.array([(words,)], [("words", f"u{index.itemsize}", (len(words),))])
