"""Turning gradients into new weights. The formulas are PyTorch's."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import ClassVar

import numpy as np

from refimpl.core import Array, OptionError
from refimpl.core.arrays import FLOAT32, FLOAT64, convert
from refimpl.core.arrays.device import on_gpu

from .errors import GraphError
from .net import Net
from .run import NetRun

State = dict[str, Array]


@dataclass(eq=False)
class Optimizer:
    """What SGD and Adam share. `lr` may be changed between steps."""

    net: Net = field(repr=False)
    lr: float
    state: dict[str, State] = field(default_factory=dict, init=False, repr=False)  # by parameter

    slots: ClassVar[tuple[str, ...]]  # the arrays in a parameter's state
    fractions: ClassVar[tuple[str, ...]]  # the settings that must be less than 1

    def __post_init__(self) -> None:
        if not isinstance(self.net, Net):
            raise OptionError(f"{type(self).__name__} takes the net first, not its parameters.")
        for name in self._setting_names:
            value = getattr(self, name)
            most = 1 if name in self.fractions else math.inf
            if not (isinstance(value, numbers.Real) and 0 <= float(value) < most):
                expected = "at least 0" + " and less than 1" * (most == 1)
                raise OptionError(
                    f"{type(self).__name__}: {name} must be a number, {expected}, but is {value!r}."
                )
            setattr(self, name, float(value))

    @property
    def settings(self) -> dict[str, float]:
        return {name: float(getattr(self, name)) for name in self._setting_names}

    @property
    def _setting_names(self) -> list[str]:
        return [each.name for each in fields(self)[1:] if each.init]

    def step(self, run: NetRun) -> None:
        """Update `net.params` from a run's gradients and running statistics."""
        if run.net is not self.net:
            raise GraphError("this run is of another net than the optimizer's.")
        if run.gradients is None:
            raise GraphError("the run has no gradients yet: call run.backward() before step.")
        self.apply(run.gradients, run.statistics)

    def apply(self, gradients: Mapping[str, Array], statistics: Mapping[str, Array]) -> None:
        """One step. Each parameter is replaced, so older runs keep the values that they saw."""
        params, state, new = self.net.params, {}, dict(statistics)
        for name, gradient in gradients.items():
            working = FLOAT64 if params[name].dtype.itemsize > 4 else FLOAT32
            gpu = on_gpu(params[name])
            weight, gradient = (convert(a, working, gpu) for a in (params[name], gradient))
            before = {  # from a checkpoint, the state arrives on the host
                slot: convert(array, None, gpu and slot != "count")
                for slot, array in self.state.get(name, {}).items()
            }
            with np.errstate(all="ignore"):  # a net that diverges says so in its loss
                change, state[name] = self.change(weight, gradient, before)
                new[name] = weight - change
        self.assign(new)
        self.state |= state
        self.net.steps += 1

    def assign(self, values: Mapping[str, Array]) -> None:
        """Replace parameters. Each keeps its dtype, and stays on the host or on the GPU."""
        params = self.net.params
        for name, value in values.items():
            array = value if on_gpu(value) else np.asarray(value)
            params[name] = convert(array, params[name].dtype, on_gpu(params[name]))

    def change(self, weight: Array, gradient: Array, state: State) -> tuple[Array, State]:
        """What to take off a weight, and its next state. At first the state is empty."""
        raise NotImplementedError


@dataclass(eq=False)
class SGD(Optimizer):
    """Gradient descent with momentum. At a constant `lr` it is also Caffe's."""

    momentum: float = 0.0
    weight_decay: float = 0.0

    slots = ("velocity",)
    fractions = ("momentum",)

    def change(self, weight: Array, gradient: Array, state: State) -> tuple[Array, State]:
        gradient = gradient + self.weight_decay * weight
        velocity = self.momentum * state.get("velocity", 0) + gradient
        return self.lr * velocity, {"velocity": velocity}


@dataclass(eq=False)
class Adam(Optimizer):
    """Steps by the running mean of each gradient, over its running root mean square."""

    lr: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0.0

    slots = ("mean", "square", "count")
    fractions = ("beta1", "beta2")

    def change(self, weight: Array, gradient: Array, state: State) -> tuple[Array, State]:
        gradient = gradient + self.weight_decay * weight
        count = int(state.get("count", 0)) + 1
        mean = self.beta1 * state.get("mean", 0) + (1 - self.beta1) * gradient
        square = self.beta2 * state.get("square", 0) + (1 - self.beta2) * gradient**2
        # Both averages start from 0, and so are too small at first, by a known factor.
        size = (square / (1 - self.beta2**count)) ** 0.5 + self.eps
        change = self.lr / (1 - self.beta1**count) * mean / size
        return change, {"mean": mean, "square": square, "count": np.array(count)}
