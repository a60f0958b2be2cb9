"""Arrays of PyTorch, JAX and CuPy, converted so that the checker sees only NumPy."""

import importlib
import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from refimpl.core.arrays.device import on_gpu, to_gpu
from refimpl.core.definition.functions import Function


def library_of(value: object) -> str:
    """The library that an array belongs to. Imports nothing."""
    roots = {cls.__module__.partition(".")[0] for cls in type(value).__mro__}
    if on_gpu(value):
        return "cupy"
    return "torch" if "torch" in roots else "jax" if roots & {"jax", "jaxlib"} else "numpy"


def to_numpy(value: Any) -> Any:
    """Any library's array as NumPy's, and a sequence of them likewise. The rest is left alone."""
    if isinstance(value, tuple | list):
        converted = [to_numpy(each) for each in value]
        return tuple(converted) if isinstance(value, tuple) else converted
    library = library_of(value)
    if library == "torch":
        import ml_dtypes

        tensor = value.detach().cpu()
        if str(tensor.dtype) == "torch.bfloat16":
            return tensor.float().numpy().astype(ml_dtypes.bfloat16)
        return tensor.to_dense().numpy()
    if library == "cupy":
        return value.get()
    return np.asarray(value) if library == "jax" else value


@dataclass(frozen=True)
class Bridge:
    """The way back from NumPy to the library, and device, of the caller's arrays."""

    library: str = "numpy"
    device: object = None

    @classmethod
    def for_inputs(cls, inputs: Sequence[Any], default: str = "numpy") -> "Bridge":
        for value in inputs:
            if library_of(value) != "numpy":
                return cls(library_of(value), getattr(value, "device", None))
        return cls(default)

    def send(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.send, value))
        if not isinstance(value, np.ndarray) or self.library == "numpy":
            return value
        if self.library == "cupy":
            return to_gpu(value)
        if self.library == "jax":
            return importlib.import_module("jax.numpy").asarray(value)
        torch = importlib.import_module("torch")
        if value.dtype.name == "bfloat16":
            return torch.as_tensor(value.astype(np.float32), device=self.device).bfloat16()
        return torch.as_tensor(value, device=self.device)

    def wrap(self, function: Function) -> Function:
        """`function` as one of NumPy arrays."""
        if self.library == "numpy":
            return lambda *arguments: to_numpy(function(*arguments))
        return lambda *arguments: to_numpy(function(*map(self.send, arguments)))


def argument_names(function: Function, count: int, skip: int = 0) -> list[str]:
    """What a function calls its first `count` arguments, after the first `skip`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
    except (TypeError, ValueError):  # not every builtin has a signature
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [names[i] if i < len(names) else f"input {i}" for i in range(count)]


def leaf_names(names: list[str], paths: Sequence[tuple[Any, Any]]) -> list[str]:
    """Names such as params['w'], for the leaves of a list of nested arguments."""
    return [names[path[0].idx] + "".join(map(str, path[1:])) for path, _ in paths]


def numbers_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
