"""The functions under test, seen as maps between flat float64 vectors.

The rest of the checker never meets a dtype, a second input, or a function that modifies its
arguments or reuses a buffer.
"""

import reprlib
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from refimpl.core import Array, DefinitionError, InputError, Shape
from refimpl.core.arrays import FLOAT64, as_real, is_float
from refimpl.core.errors import GradientShapeError

from .passes import Passes


class Misshapen(Exception):
    """Backward's results do not match the inputs. `faults` says how, by input."""

    def __init__(self, faults: dict[int, str]) -> None:
        self.faults = faults


class Subject:
    """Forward and backward around one point, with the inputs promoted to float64 unless `native`.

    x holds the inputs that are `checked`: those with real values, for which backward gives a
    gradient. y holds the outputs that have real values.
    """

    def __init__(self, passes: Passes, native: bool) -> None:
        self.passes, self.native = passes, native
        self.inputs = [a.astype(FLOAT64) if is_real(a) and not native else a for a in passes.inputs]
        self.checked: list[int] = []
        self._read_outputs()
        self._find_checked()
        self.shapes: list[Shape] = [self.inputs[i].shape for i in self.checked]
        self.names = [passes.names[i] for i in self.checked]
        self.parts = _slices(self.shapes)
        self.x = _flatten([self.inputs[i] for i in self.checked])
        self._read_outputs()  # again, in case whole numbers have turned out to be real ones

    @property
    def real_inputs(self) -> list[int]:
        return [i for i, value in enumerate(self.inputs) if is_real(value)]

    def forward(self, x: Array) -> Array:
        outputs = self._outputs(self._arguments(x))
        if [outputs[k].shape for k in self._real] != self.output_shapes:
            return np.full(self.y.shape, np.nan)
        return _flatten([outputs[k] for k in self._real])

    def probe(self, x: Array) -> Array:
        """`forward` at a point of the checker's choosing, which may lie outside its domain."""
        try:
            return self.forward(x)
        except Exception:
            return np.full(self.y.shape, np.nan)

    def backward(self, g: Array, x: Array) -> Array:
        gradients = self._gradients(g, x)
        self._check_shapes(gradients)
        return _flatten([gradients[i] for i in self.checked])

    def probe_backward(self, g: Array, x: Array) -> Array:
        try:
            return self.backward(g, x)
        except Exception:
            return np.full(x.shape, np.nan)

    def upstream(self, grad_outputs: Sequence[Array]) -> Array:
        """The caller's upstream gradients, one for each output, as one vector."""
        arrays = [as_real(each, "grad_outputs") for each in grad_outputs]
        got, expected = ([each.shape for each in group] for group in (arrays, self.outputs))
        if got != expected or not all(np.isfinite(each).all() for each in arrays):
            wanted = f"finite, with the shapes {expected}"
            raise InputError(f"grad_outputs must be {wanted}, but has {got}.")
        return _flatten([arrays[k] for k in self._real])

    def outputs_of(self, y: Array) -> list[Array]:
        """A vector like y, as arrays in the shapes of the outputs."""
        parts = zip(self.output_parts, self.output_shapes, strict=True)
        return [y[part].reshape(shape) for part, shape in parts]

    def rounded(self, x: Array) -> Array:
        """x, as the inputs' dtypes hold it."""
        arguments = self._arguments(x)
        return _flatten([arguments[i] for i in self.checked])

    def _arguments(self, x: Array | None) -> list[Any]:
        """Fresh copies, in the caller's memory order."""
        arguments = [a.copy("K") if isinstance(a, np.ndarray) else a for a in self.inputs]
        if x is not None:
            for i, part, shape in zip(self.checked, self.parts, self.shapes, strict=True):
                arguments[i][...] = x[part].reshape(shape)
        return arguments

    def _outputs(self, arguments: list[Any]) -> list[Array]:
        result = self.passes.forward(*arguments)
        arrays = isinstance(result, list) and all(isinstance(each, np.ndarray) for each in result)
        self._several = arrays or isinstance(result, tuple)
        results = result if self._several else [result]
        if not results or any(each is None or isinstance(each, dict) for each in results):
            got = reprlib.repr(result)
            raise DefinitionError(f"forward must return an array or a tuple of arrays, not {got}.")
        return [as_real(each, "the result of forward") for each in results]

    def _read_outputs(self) -> None:
        self.outputs = self._outputs(self._arguments(None))
        self._real = [k for k, output in enumerate(self.outputs) if is_float(output.dtype)]
        self._real = self._real or list(range(len(self.outputs)))
        self.output_shapes: list[Shape] = [self.outputs[k].shape for k in self._real]
        self.output_parts = _slices(self.output_shapes)
        self.y = _flatten([self.outputs[k] for k in self._real])

    def _gradients(self, g: Array, x: Array | None) -> list[Any]:
        if not self.passes.runs_forward:
            self.passes.forward(*self._arguments(x))  # backward may rely on what that keeps
        upstream = [np.zeros(output.shape) for output in self.outputs]
        for k, part in zip(self._real, self.outputs_of(g), strict=True):
            narrow = self.native and is_float(self.outputs[k].dtype)
            upstream[k] = part.astype(self.outputs[k].dtype if narrow else FLOAT64)
        given = tuple(upstream) if self._several else upstream[0]
        try:
            result = self.passes.backward(given, *self._arguments(x))
        except GradientShapeError as error:  # from a Layer, for which None is no answer
            unplaced = Misshapen(dict.fromkeys(self.real_inputs, str(error)))
            raise self._misshapen(error.faults) if error.faults else unplaced from error
        gradients = list(result) if isinstance(result, tuple | list) else [result]
        if len(gradients) != len(self.inputs):
            text = f"backward returned {len(gradients)} results for {len(self.inputs)} inputs"
            text += ". It needs one for each, with None for labels and the like"
            raise Misshapen(dict.fromkeys(self.real_inputs or [0], text))
        return [None if each is None else as_real(each, "a gradient") for each in gradients]

    def _find_checked(self) -> None:
        gradients = self._gradients(np.linspace(0.5, 1.5, self.y.size), None)
        for i, (value, gradient) in enumerate(zip(self.inputs, gradients, strict=True)):
            if gradient is None:
                continue
            whole = isinstance(value, np.ndarray) and value.dtype.kind in "iu"
            if whole and gradient.any() and not self.native:  # typed as 1, and meant as 1.0
                self.inputs[i] = value.astype(FLOAT64)
            if is_real(self.inputs[i]):
                self.checked.append(i)
        self._check_shapes(gradients)

    def _check_shapes(self, gradients: list[Any]) -> None:
        got = {i: None if gradients[i] is None else gradients[i].shape for i in self.checked}
        if faults := {i: shape for i, shape in got.items() if shape != self.inputs[i].shape}:
            raise self._misshapen(faults)

    def _misshapen(self, shapes: Mapping[int, Shape | None]) -> Misshapen:
        return Misshapen({i: _misfit(got, self.inputs[i].shape) for i, got in shapes.items()})


def is_real(value: object) -> bool:
    return isinstance(value, np.ndarray) and is_float(value.dtype)


def _misfit(got: Shape | None, expected: Shape) -> str:
    if got is None:
        return f"backward gave None, but the input has shape {expected}"
    text = f"backward gave shape {got}, but the input has shape {expected}"
    if got == expected[::-1]:
        return f"{text}. Is it transposed?"
    fits = all(n in (1, m) for n, m in zip(expected[::-1], got[::-1], strict=False))
    if fits and len(got) >= len(expected) and np.prod(got) > np.prod(expected):
        return f"{text}. An input that was broadcast needs its gradient summed."
    return text


def _slices(shapes: list[Shape]) -> list[slice]:
    ends = accumulate((int(np.prod(shape)) for shape in shapes), initial=0)
    return [slice(start, end) for start, end in pairwise(ends)]


def _flatten(arrays: list[Array]) -> Array:
    return np.concatenate([np.zeros(0), *(a.astype(FLOAT64, copy=False).ravel() for a in arrays)])
