"""One forward pass of a layer, and the way back."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import FLOAT64, Array, DType, as_real, convert, is_float, widest
from .backends import Mode, Version, choose
from .device import on_gpu
from .errors import DefinitionError, GradientShapeError, InputError, NoGradientError, about
from .execution import Result, run_loops, run_vectorized
from .inputs import Input, by_name, spread
from .plan import Plan, expect_shape

if TYPE_CHECKING:
    from .layer import Layer


class Run:
    """The results of `Layer.forward`, with all that `backward` needs.

    It refers to the caller's inputs and does not copy them: change them only after `backward`.
    """

    layer: "Layer"
    inputs: tuple[Array | None, ...]
    outputs: tuple[Array, ...]
    saved: dict[str, Array]
    backend: str  # the one that really ran forward
    backward_backend: str | None  # the one that will run backward; None if the layer has none

    def __init__(
        self, layer: "Layer", inputs: tuple[Array | None, ...], plan: Plan, mode: Mode
    ) -> None:
        self.layer, self.inputs, self._plan, self._mode = layer, inputs, plan, mode
        forward = choose(type(layer), "forward", mode.backend)
        if forward is None:
            raise DefinitionError("it defines neither forward_loops nor forward_vectorized.")
        forward.announce(layer, mode)
        self._backward = choose(type(layer), "backward", mode.backend)
        self.backend = forward.backend
        self.backward_backend = self._backward.backend if self._backward else None

        declared = layer.declared_inputs()
        self._described = spread(declared, len(inputs))
        arrays, reals = list(inputs), []
        for i, (_, description) in enumerate(self._described):
            if arrays[i] is not None and description.kind in ("float", "statistic"):
                arrays[i] = _floating(arrays[i])
                reals.append(arrays[i])
        self._dtype = widest(reals)
        self._gpu = any(map(on_gpu, inputs))
        self._arrays = by_name(declared, arrays)
        self._constants: dict[str, object] = {"self": layer, **layer.options, **plan.constants}
        self._forward(forward)

    @property
    def requested_backend(self) -> str:
        """The backend that was asked for. It differs from the others after a fallback."""
        return self._mode.backend

    @property
    def output(self) -> Array:
        """The first output."""
        return self.outputs[0]

    def backward(
        self, *grad_outputs: object, propagate_down: Sequence[bool] | None = None
    ) -> tuple[Array | None, ...]:
        """The gradient of each input, given that of each output (None stands for zeros).

        An input gets None if it has no gradient, or if its `propagate_down` flag is false.
        """
        with about(self.layer.name):
            if self._backward is None:
                raise NoGradientError("it defines neither backward_loops nor backward_vectorized.")
            if any(name in self._plan.integers for name in self.layer.outputs):
                raise NoGradientError("its output holds indices, so there is no backward pass.")
            upstream = self._read_upstream(grad_outputs)
            wanted = self._read_wanted(propagate_down)
            if not any(wanted):
                return (None,) * len(self.inputs)
            self._backward.announce(self.layer, self._mode)
            gradients = self._gradients(self._backward, upstream, wanted)
            self._check_gradients(gradients, wanted)
        taken = [*self.inputs, *self.outputs, *self.saved.values(), *upstream.values()]
        return tuple(
            self._deliver(gradient, self._dtype, taken) if want else None
            for gradient, want in zip(gradients, wanted, strict=True)
        )

    def __repr__(self) -> str:
        shapes = ", ".join(str(output.shape) for output in self.outputs)
        return f"<Run of {self.layer!r} on {self.backend}: {self._dtype} {shapes}>"

    def _forward(self, version: Version) -> None:
        layer, plan = self.layer, self._plan
        public = [*layer.outputs, *layer.saves]
        # A saved array that is named after an input is that input's new value.
        names = [f"new_{name}" if name in self._arrays else name for name in public]
        if version.loops:
            first = next(array.shape for array in self.inputs if array is not None)
            shapes = [plan.shapes.get(name, first) for name in names]
            empty = [
                Result(name, None if shape is None else tuple(shape), name in plan.integers)
                for name, shape in zip(names, shapes, strict=True)
            ]
            results = run_loops(version, self._arrays, self._constants, empty, plan.views)
        else:
            results = run_vectorized(version, self._arrays, self._constants, self._dtype)
            results = self._check_results(version, names, results)

        # Backward reads the unrounded results, so that its own are rounded only once.
        self._arrays |= dict(zip(names, results, strict=True))
        widened = any(result is not None and result.dtype == FLOAT64 for result in results)
        self._working = FLOAT64 if widened else self._dtype
        taken = list(self.inputs)
        delivered = {
            key: self._deliver(result, None if name in plan.integers else self._dtype, taken)
            for key, name, result in zip(public, names, results, strict=True)
            if result is not None
        }
        self.outputs = tuple(delivered.pop(name) for name in layer.outputs)
        self.saved = delivered

    def _check_results(self, version: Version, names: list[str], results: list[Any]) -> list[Array]:
        """Hold a vectorized forward to the layer's own plan."""
        function = version.function.__name__
        if len(results) != len(names):
            raise DefinitionError(
                f"{function} must return {', '.join(names)}, but returned {len(results)} values."
            )
        arrays = []
        for name, result in zip(names, results, strict=True):
            if result is None and name in self.layer.outputs:
                raise DefinitionError(f"{function} returned None for {name}.")
            array = None if result is None else as_real(result, name)
            shape = self._plan.shapes.get(name)
            if array is not None and shape is not None and array.shape != tuple(shape):
                raise DefinitionError(
                    f"{function} gave {name} the shape {array.shape}, but plan says {shape}."
                )
            arrays.append(array)
        return arrays

    def _read_upstream(self, grad_outputs: Sequence[object]) -> dict[str, Array]:
        names = [f"d{name}" for name in self.layer.outputs]
        if len(grad_outputs) != len(names):
            raise InputError(
                f"backward takes one upstream gradient for each output ({', '.join(names)}), "
                f"but {len(grad_outputs)} came."
            )
        upstream = {}
        for name, value, output in zip(names, grad_outputs, self.outputs, strict=True):
            array = np.zeros(output.shape) if value is None else as_real(value, name)
            expect_shape(f"the upstream gradient {name}", array, output.shape, "like the output")
            upstream[name] = _floating(array)
        return upstream

    def _read_wanted(self, flags: Any) -> list[bool]:
        count = len(self.inputs)
        if flags is None:
            flags = [True] * count
        elif not (
            isinstance(flags, list | tuple | np.ndarray)
            and np.array(flags, dtype=object).shape == (count,)
            and all(flag in (True, False) for flag in flags)
        ):
            names = ", ".join(name for name, _ in self._described)
            raise InputError(
                f"propagate_down must be {count} booleans, one for each input ({names}), "
                f"but is {flags!r}."
            )
        return [
            bool(flag) and array is not None and description.kind == "float"
            for flag, array, (_, description) in zip(
                flags, self.inputs, self._described, strict=True
            )
        ]

    def _gradients(
        self, version: Version, upstream: dict[str, Array], wanted: list[bool]
    ) -> list[Any]:
        """One result for each input passed, wanted or not."""
        declared = self.layer.declared_inputs()
        arrays = self._arrays | upstream
        needs = {f"need_d{name}": want or False for name, want in by_name(declared, wanted).items()}
        constants = self._constants | needs
        if not version.loops:
            gradients = run_vectorized(version, arrays, constants, self._working)
            if not len(self.inputs) <= len(gradients) <= max(len(declared), len(self.inputs)):
                raise GradientShapeError(
                    f"{version.function.__name__} must return one gradient or None for each of "
                    f"{', '.join(map(str, declared))}, but returned {len(gradients)} values."
                )
            return gradients[: len(self.inputs)]

        views = self._plan.views
        empty = [Result(f"d{each.name}", self._gradient_shape(each)) for each in declared]
        views = {**{f"d{name}": view for name, view in views.items()}, **views}
        gradients = run_loops(version, arrays, constants, empty, views)
        if declared[-1].many:
            gradients += gradients.pop()
        return gradients[: len(self.inputs)]

    def _gradient_shape(self, description: Input) -> Any:
        """Of the zeros that the loops get to fill, or None for an input that has no gradient."""
        given = self._arrays[description.name]
        if description.kind != "float":
            return None
        if given is None:  # never filled, but compiled loops need an array of some shape
            return self._plan.views.get(description.name, (0,))
        return [array.shape for array in given] if description.many else given.shape

    def _check_gradients(self, gradients: list[Any], wanted: list[bool]) -> None:
        faults, messages = {}, []
        for i, ((name, _), array) in enumerate(zip(self._described, self.inputs, strict=True)):
            if not wanted[i] or array is None:
                continue
            if gradients[i] is not None:
                gradients[i] = as_real(gradients[i], f"d{name}")
            shape = None if gradients[i] is None else gradients[i].shape
            if shape != array.shape:
                faults[i] = shape
                messages.append(
                    f"d{name} must have shape {array.shape}, but backward gave {shape}."
                )
        if faults:
            raise GradientShapeError(" ".join(messages), faults)

    def _deliver(self, array: Array, dtype: DType | None, taken: list[Array]) -> Array:
        """A result for the caller: rounded, where the inputs were, and in memory of its own."""
        array = convert(array, dtype, self._gpu)
        flags = array.flags
        if not (flags.c_contiguous and (self._gpu or flags.writeable)) or _overlaps(array, taken):
            array = array.copy(order="C")
        taken.append(array)
        return array


def _floating(array: Array) -> Array:
    return array if is_float(array.dtype) else array.astype(FLOAT64)


def _overlaps(array: Array, others: list[Array | None]) -> bool:
    if isinstance(array, np.ndarray):
        for other in others:
            if isinstance(other, np.ndarray) and np.may_share_memory(array, other):
                return True
        return False
    return any(on_gpu(other) and _owner(other) is _owner(array) for other in others)


def _owner(array: Array) -> Array:
    return array if array.base is None else array.base
