"""Starting weights that keep the size of activations and gradients from layer to layer."""

import math
from collections.abc import Callable

import numpy as np

from refimpl.core import Array, InputError, Shape
from refimpl.core.names import find_name

# The variance of a weight, from the numbers of cells that a unit reads and is read by.
SCHEMES: dict[str, Callable[[float, float], float]] = {
    "he": lambda fan_in, fan_out: 2 / fan_in,  # ReLU zeroes half of the signal
    "glorot": lambda fan_in, fan_out: 2 / (fan_in + fan_out),  # for tanh, in both directions
    "lecun": lambda fan_in, fan_out: 1 / fan_in,
    "small": lambda fan_in, fan_out: 0.1 / fan_in,  # on purpose: gradients vanish
    "large": lambda fan_in, fan_out: 16 / fan_in,  # on purpose: they explode
}


def initialize(
    shape: Shape,
    scheme: str = "he",
    rng: np.random.Generator | int = 0,
    *,
    fans: tuple[float, float] | None = None,
    dtype: str = "float32",
) -> Array:
    """Normal weights of shape (outputs, inputs, ...), with the variance of one of SCHEMES.

    `fans` gives (fan in, fan out) for another layout, such as a transposed convolution's.
    """
    variance = SCHEMES[find_name(scheme, SCHEMES, "initializer")]
    if fans is None:
        if len(shape) < 2:
            raise InputError(f"a weight has at least 2 axes, but the shape is {shape}. Give fans.")
        fans = math.prod(shape[1:]), shape[0] * math.prod(shape[2:])
    deviation = math.sqrt(variance(*(fan or 1 for fan in fans)))
    return np.random.default_rng(rng).normal(0, deviation, shape).astype(dtype)
