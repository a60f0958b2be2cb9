"""A fault: a function that replaces one pass of a layer, and a case on which it shows."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from refimpl.core import Array, Case, Direction, Draw, InputError, Layer
from refimpl.core.layer import with_upstream

Inputs = Callable[[Draw], Sequence[Array | None]]


@dataclass(frozen=True, eq=False)
class Fault:
    """One named bug.

    A fault of the backward pass fails the gradient check. One of the forward pass may not: only a
    comparison with the right layer is sure to show it.
    """

    layer: type[Layer]  # the right layer
    direction: Direction
    function: Callable[..., object]  # the faulty pass, as vectorized NumPy
    cause: str  # what the checker names, or "" if the pattern is not a simple one
    origin: str  # where it really shipped, or ""
    options: Mapping[str, object]
    inputs: Inputs | None

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def explanation(self) -> str:
        return " ".join(inspect.cleandoc(self.function.__doc__ or "").split())

    def plant(self, layer: Layer) -> Layer:
        """A layer with the same options, and this fault."""
        if not isinstance(layer, self.layer):
            raise InputError(
                f"{self.name} is a fault of {self.layer.__name__}, not of {layer.name}."
            )
        return self._faulty(**layer.options)

    def example(self, seed: int = 0, **options: object) -> Case:
        """A small case of the faulty layer, on which the fault shows unless `options` hide it."""
        case = self.layer.example(seed, **{**self.options, **options})
        if self.inputs:
            draw = Draw(seed)
            case = with_upstream(case.layer, tuple(self.inputs(draw)), draw)
        return replace(case, layer=self.plant(case.layer))

    @cached_property
    def _faulty(self) -> type[Layer]:
        """It keeps the layer's name. That pass has no loops, so every backend meets the fault."""
        passes = {f"{self.direction}_vectorized": self.function, f"{self.direction}_loops": None}
        return type(self.layer.__name__, (self.layer,), passes | {"__doc__": self.layer.__doc__})


def fault(
    layer: type[Layer],
    cause: str = "",
    *,
    direction: Direction = "backward",
    origin: str = "",
    inputs: Inputs | None = None,
    **options: object,
) -> Callable[[Callable[..., object]], Fault]:
    """Make a Fault of a function. `options` and `inputs` replace those of the layer's example."""
    return lambda function: Fault(layer, direction, function, cause, origin, options, inputs)
