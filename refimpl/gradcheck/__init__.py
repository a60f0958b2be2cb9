"""The gradient checker: is a backward pass right, and if not, where and why?"""

import importlib
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from refimpl.core import Array, FallbackWarning, InputError, Layer, RefimplError, Run
from refimpl.core.arrays import as_real, is_float
from refimpl.core.definition.draw import generator
from refimpl.core.definition.functions import Function

from .adapters.bridge import Bridge, argument_names, library_of, to_numpy
from .adapters.jax import JaxPasses
from .adapters.pytorch import TorchPasses
from .procedure import check
from .report import Report
from .subject import with_deadline

__all__ = [
    "GradientCheckError",
    "Report",
    "assert_gradients",
    "check_gradients",
    "check_jax",
    "check_layer",
    "check_torch",
]


class GradientCheckError(RefimplError, AssertionError):
    """`assert_gradients` found a wrong gradient, or could not tell."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def check_gradients(
    forward: Function,
    backward: Function,
    inputs: Sequence[Any],
    seed: int = 0,
    *,
    grad_outputs: Sequence[Array] | None = None,
    max_elements: int | None = None,
) -> Report:
    """Compare `backward(grad_output, *inputs)` with finite differences of `forward(*inputs)`.

    Backward returns one gradient, or None, for each input. With several outputs, forward returns
    a tuple and grad_output is one. The inputs may be arrays of NumPy, CuPy, PyTorch or JAX.

    `grad_outputs` replaces the first of the random upstream gradients, the one that the report's
    maps show. An input with more than `max_elements` elements is sampled, and the report says so.
    """
    inputs = _as_list(inputs)
    names = argument_names(forward, len(inputs))
    bridge = Bridge.for_inputs(inputs)
    return _check(forward, backward, inputs, bridge, names, seed, grad_outputs, max_elements)


def assert_gradients(
    forward: Function, backward: Function, inputs: Sequence[Any], seed: int = 0
) -> Report:
    """`check_gradients` for a test: raises GradientCheckError unless the verdict is "pass"."""
    __tracebackhide__ = True
    report = check_gradients(forward, backward, inputs, seed)
    if report.verdict != "pass":
        raise GradientCheckError(report)
    return report


def check_layer(
    layer: Layer,
    inputs: Sequence[Any],
    backend: str | None = None,
    seed: int = 0,
    *,
    grad_outputs: Sequence[Array] | None = None,
    max_elements: int | None = None,
    seconds: float | None = None,
) -> Report:
    """Check one backend's backward pass of a layer against that backend's forward pass.

    A check that takes longer than `seconds` is given up as inconclusive.
    """
    if not isinstance(layer, Layer):
        hint = f" Write {layer.__name__}()." if isinstance(layer, type) else ""
        raise InputError(f"check_layer needs a layer with its options, but got {layer!r}.{hint}")
    first = layer.forward(*_as_list(inputs), backend=backend)
    described = first.slots.inputs
    arrays = [
        a.astype(np.float64)
        if a is not None and each.kind == "float" and not is_float(a.dtype)
        else a
        for a, each in zip(to_numpy(first.inputs), described, strict=True)
    ]
    latest: list[Run] = [first]

    def forward(*values: Array) -> tuple[Array, ...]:
        latest[0] = layer.forward(*values, backend=backend)
        return latest[0].outputs

    def backward(upstream: tuple[Array, ...], *_: Array) -> tuple[Array | None, ...]:
        return latest[0].backward(*upstream)  # the checker always runs forward just before

    names = [slot.label for slot in described]
    asked = first.requested_backend
    fell_back = {first.backend, first.backward_backend} != {asked}
    # The filters belong to all threads, so they are touched only when a warning is sure to come.
    quiet = warnings.catch_warnings(action="ignore", category=FallbackWarning)
    with quiet if fell_back and asked == "cupy" else nullcontext():  # the report has a note instead
        timed = with_deadline(forward, seconds)
        report = _check(timed, backward, arrays, Bridge(), names, seed, grad_outputs, max_elements)
    # A layer gives None only for what has no gradient, such as running statistics.
    notes = [note for note in report.notes if not note.startswith("not checked")]
    if fell_back:
        ran = f"forward ran on {first.backend} and backward on {first.backward_backend}"
        notes.append(f"{layer.name} lacks a {asked} version, so {ran}")
    return replace(report, notes=tuple(notes))


def check_torch(function: Any, inputs: Sequence[Any], seed: int = 0) -> Report:
    """Check a `torch.autograd.Function` class, a module or any function of tensors, by autograd.

    If some inputs have `requires_grad`, only those are checked. So are a module's parameters.
    """
    passes = TorchPasses(function, _as_list(inputs))
    bridge = Bridge.for_inputs(passes.inputs, "torch")
    return _check(passes.forward, passes.backward, passes.inputs, bridge, passes.names, seed)


def check_jax(function: Function, inputs: Sequence[Any], seed: int = 0) -> Report:
    """Check a `jax.custom_vjp` function, or any function of pytrees, by `jax.vjp`."""
    passes, bridge = JaxPasses(function, _as_list(inputs)), Bridge("jax")
    with importlib.import_module("jax").enable_x64(True):
        return _check(passes.forward, passes.backward, passes.inputs, bridge, passes.names, seed)


def _check(
    forward: Function, backward: Function, inputs: list[Any], bridge: Bridge, names: list[str],
    seed: int, grad_outputs: Sequence[Array] | None = None, max_elements: int | None = None,
) -> Report:  # fmt: skip
    arrays = [_read(to_numpy(value), name) for value, name in zip(inputs, names, strict=True)]
    upstream = None if grad_outputs is None else to_numpy(_as_list(grad_outputs))
    passes = bridge.wrap(forward), bridge.wrap(backward)
    return check(*passes, arrays, names, upstream, max_elements, generator(seed))


def _as_list(inputs: Any) -> list[Any]:
    """A lone array is one input, not a sequence of its rows."""
    lone = isinstance(inputs, np.ndarray | np.generic | float) or library_of(inputs) != "numpy"
    if not (lone or isinstance(inputs, list | tuple)):
        raise InputError(
            f"inputs must be a list or tuple of arrays, but is {type(inputs).__name__}."
        )
    return [inputs] if lone else list(inputs)


def _read(value: Any, name: str) -> Any:
    """Real numbers become arrays. Anything else, such as an axis or a tuple, passes untouched."""
    return (
        as_real(value, name)
        if isinstance(value, np.ndarray | np.floating | float | list)
        else value
    )
