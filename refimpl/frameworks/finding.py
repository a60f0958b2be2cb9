"""Telling which library an array belongs to, without importing any."""

from collections.abc import Iterable
from typing import Any

from refimpl.core import Array
from refimpl.core.arrays.device import on_gpu, to_gpu

from .base import NUMPY, Framework


class CuPy(Framework):
    has_layouts = False

    def from_numpy(self, array: Array) -> Array:
        return to_gpu(array)

    def to_numpy(self, array: Array) -> Array:
        return array.get()


def framework_of(values: Iterable[object], default: Framework = NUMPY) -> Framework:
    """That of the first value that is another library's, on its device."""
    for value in values:
        roots = {cls.__module__.partition(".")[0] for cls in type(value).__mro__}
        if on_gpu(value):
            return CuPy()
        if "torch" in roots:
            from .pytorch import PyTorch

            return PyTorch(getattr(value, "device", None))
        if roots & {"jax", "jaxlib"}:
            from .jax import Jax

            return Jax()
    return default


def to_numpy(value: Any) -> Any:
    """Any library's array as NumPy's, and a sequence of them likewise. The rest is left alone."""
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(map(to_numpy, value))
    return framework_of([value]).to_numpy(value)
