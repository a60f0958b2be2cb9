"""What a layer works out from the shapes of its inputs, before any arithmetic."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..arrays import Array, Shape
from ..errors import InputError


@dataclass(frozen=True)
class Plan:
    """The result of `Layer.plan`.

    shapes:    of the outputs and saved arrays, by name. None leaves a saved array out.
               Loops get an array that is not listed in the shape of the first input.
    constants: values that the layer's functions may ask for by name. They hide options.
    views:     the shapes in which the loops see arrays (and their gradients), so that one
               nest of loops serves any number of axes. A list of shapes for a `many` input.
    integers:  the outputs and saved arrays that hold indices.
    window:    the cells of a sliding window, by which the work exceeds the size of the arrays.
    elementwise: whether each output is a function of the same cell of the one input alone.
    terms:     how many terms the output averages, if it mixes the samples so, or "summed".
    cuts:      for built-in layers, the axes along which the vectorized code may be given a chunk
               of each array. They line up: the first of x goes with the first of y, and so on.
               An array that is not listed, or is broadcast there, is shared by the chunks. If it
               is a result, or a gradient, then what the chunks give for it adds up.
    scratch:   the elements of the largest temporary array, if that outgrows all the others.
    """

    shapes: Mapping[str, Shape | None] = field(default_factory=dict)
    constants: Mapping[str, object] = field(default_factory=dict)
    views: Mapping[str, Shape | Sequence[Shape]] = field(default_factory=dict)
    integers: Collection[str] = ()
    window: int = 1
    elementwise: bool = False
    terms: int | Literal["summed"] | None = None
    cuts: Mapping[str, Sequence[int]] = field(default_factory=dict)
    scratch: int = 0


def expect_shape(name: str, array: Array | None, shape: Shape, reason: str) -> None:
    """Refuse an array, if it is there, unless it has this shape."""
    if array is not None and array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, {reason}, but has shape {array.shape}.")


def resolve_axis(name: str, axis: int, shape: Shape, of: str = "x") -> int:
    """An axis counted from the front."""
    if not -len(shape) <= axis < len(shape):
        raise InputError(f"{name} is {axis}, but {of} has {len(shape)} axes (shape {shape}).")
    return axis % len(shape)
