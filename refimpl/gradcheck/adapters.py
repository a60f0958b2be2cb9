"""Arrays of PyTorch, JAX and CuPy, converted so that the checker sees only NumPy."""

import importlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from refimpl.core import Array
from refimpl.core.device import on_gpu, to_gpu
from refimpl.core.errors import GradientShapeError

from .subject import Function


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


def torch_passes(function: Any, inputs: Sequence[Any]) -> tuple[Function, Function]:
    """Forward and backward of an autograd.Function, or of anything that autograd can follow."""
    torch = importlib.import_module("torch")
    is_function = isinstance(function, type) and issubclass(function, torch.autograd.Function)
    apply: Callable[..., Any] = function.apply if is_function else function
    marked = [i for i, value in enumerate(inputs) if getattr(value, "requires_grad", False)]

    def forward(*tensors: Array) -> Array:
        with torch.no_grad():
            return apply(*tensors)

    def backward(upstream: Any, *tensors: Array) -> list[Array | None]:
        real = [i for i, t in enumerate(tensors) if torch.is_tensor(t) and t.is_floating_point()]
        leaves = {i: tensors[i].requires_grad_() for i in marked or real}
        with torch.enable_grad():  # on clones, since autograd forbids changing a leaf in place
            outputs = apply(*(t.clone() if i in leaves else t for i, t in enumerate(tensors)))
        pairs = [
            (output, g.to(output.dtype))
            for output, g in zip(_as_tuple(outputs), _as_tuple(upstream), strict=True)
            if output.requires_grad
        ]
        found: Sequence[Array | None] = [None] * len(leaves)
        if pairs:
            live, upstreams = zip(*pairs, strict=True)
            try:
                found = torch.autograd.grad(
                    live, list(leaves.values()), upstreams, allow_unused=True
                )
            except RuntimeError as error:
                found_at = re.search(
                    r"invalid gradient at index (\d+) - got \[([\d, ]*)\]", str(error)
                )
                if found_at and is_function:  # autograd counts only the tensors among the inputs
                    culprit = [i for i, t in enumerate(tensors) if torch.is_tensor(t)][
                        int(found_at[1])
                    ]
                    shape = tuple(map(int, re.findall(r"\d+", found_at[2])))
                    raise GradientShapeError(str(error), {culprit: shape}) from error
                if found_at or "number of gradients" in str(error):
                    raise GradientShapeError(str(error)) from error
                raise
        gradients = dict(zip(leaves, found, strict=True))
        for i in marked:  # to autograd, None means zero
            gradients[i] = torch.zeros_like(tensors[i]) if gradients[i] is None else gradients[i]
        return [gradients.get(i) for i in range(len(tensors))]

    return forward, backward


def jax_passes(function: Function) -> tuple[Function, Function]:
    """Forward and backward of a custom_vjp, or of anything that jax.vjp can follow."""
    jax = importlib.import_module("jax")

    def backward(upstream: Any, *arrays: Array) -> list[Array | None]:
        real = [
            i
            for i, a in enumerate(arrays)
            if isinstance(a, jax.Array) and jax.numpy.issubdtype(a.dtype, jax.numpy.floating)
        ]

        def of_real(*values: Array) -> tuple[Array, ...]:
            given = dict(zip(real, values, strict=True))
            return _as_tuple(function(*(given.get(i, a) for i, a in enumerate(arrays))))

        outputs, pullback = jax.vjp(of_real, *(arrays[i] for i in real))
        cotangents = tuple(
            g.astype(output.dtype)
            if jax.numpy.issubdtype(output.dtype, jax.numpy.floating)
            else np.zeros(output.shape, jax.dtypes.float0)
            for output, g in zip(outputs, _as_tuple(upstream), strict=True)
        )
        try:
            gradients = dict(zip(real, pullback(cotangents), strict=True))
        except (TypeError, ValueError) as error:
            if "Custom VJP" not in str(error):
                raise
            found_at = re.search(
                r"at output\[(\d+)\].*? of (?:shape/dtype|type) \w+\[([\d,]*)\]", str(error)
            )
            faults: dict[int, tuple[int, ...] | None] = {}
            if found_at and isinstance(function, jax.custom_vjp) and not function.nondiff_argnums:
                faults[int(found_at[1])] = tuple(map(int, re.findall(r"\d+", found_at[2])))
            raise GradientShapeError(str(error), faults) from error
        return [gradients.get(i) for i in range(len(arrays))]

    return function, backward


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)
