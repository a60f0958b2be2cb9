"""The arrays and autograd of PyTorch and JAX, and CuPy's arrays, behind one interface.

A framework is imported only once it is asked for, or one of its arrays turns up.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from refimpl.core import Array
from refimpl.core.arrays.device import on_gpu, to_gpu
from refimpl.core.definition.functions import Function

from .base import Framework

NUMPY = Framework()


class CuPy(Framework):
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


def on_numpy(function: Function, framework: Framework) -> Function:
    """A function of this framework's arrays, as one of NumPy's."""

    def send(value: Any) -> Any:
        if isinstance(value, tuple) and framework is not NUMPY:
            return tuple(map(send, value))
        return framework.from_numpy(value) if isinstance(value, np.ndarray) else value

    return lambda *arguments: to_numpy(function(*map(send, arguments)))
