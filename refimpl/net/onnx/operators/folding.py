"""Arithmetic on shapes and other constants, which is done at once, by NumPy."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from refimpl.core import Array

from ...errors import UnsupportedError
from ..translation import Translation

# ONNX's numbers for dtypes.
DTYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8"}


def dtype_of(number: int) -> np.dtype[Any]:
    if number not in DTYPES:
        raise UnsupportedError(f"it casts to ONNX's dtype {number}.")
    return np.dtype(DTYPES[number])


def elementwise(function: Callable[..., Array]) -> Callable[..., Array]:
    def fold(t: Translation, *arrays: Array) -> Array:
        t.afford(np.broadcast_shapes(*(array.shape for array in arrays)))
        return function(*arrays)

    return fold


def divide(a: Array, b: Array) -> Array:
    """Whole numbers round toward zero, as in C."""
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def modulo(t: Translation, a: Array, b: Array, fmod: int = 0) -> Array:
    return elementwise(np.fmod if fmod else np.mod)(t, a, b)


def cast(t: Translation, x: Array, to: int, saturate: int = 1, round_mode: str = "") -> Array:
    return elementwise(lambda x: x.astype(dtype_of(to)))(t, x)


def filled(t: Translation, shape: Array, value: float = 0, dtype: str = "float32") -> Array:
    t.afford(shape)
    return np.full(shape, value, dtype)


def arange(t: Translation, start: Array, limit: Array, delta: Array) -> Array:
    count = max(math.ceil((limit.item() - start.item()) / delta.item()), 0)
    t.afford([count])
    return (start + np.arange(count) * delta).astype(start.dtype)


def triangle(t: Translation, x: Array, k: Array | None = None, upper: int = 1) -> Array:
    t.afford(x.shape)
    return (np.triu if upper else np.tril)(x, 0 if k is None else k.item())


FOLDS: dict[str, Callable[..., Array]] = {
    "Add": elementwise(np.add),
    "Sub": elementwise(np.subtract),
    "Mul": elementwise(np.multiply),
    "Div": elementwise(divide),
    "Pow": elementwise(lambda a, b: np.power(a, b).astype(a.dtype)),
    "Neg": elementwise(np.negative),
    "Sqrt": elementwise(np.sqrt),
    "Floor": elementwise(np.floor),
    "Ceil": elementwise(np.ceil),
    "Min": elementwise(lambda *arrays: reduce(np.minimum, arrays)),
    "Max": elementwise(lambda *arrays: reduce(np.maximum, arrays)),
    "Equal": elementwise(np.equal),
    "Less": elementwise(np.less),
    "LessOrEqual": elementwise(np.less_equal),
    "Greater": elementwise(np.greater),
    "GreaterOrEqual": elementwise(np.greater_equal),
    "Not": elementwise(np.logical_not),
    "And": elementwise(np.logical_and),
    "Or": elementwise(np.logical_or),
    "Where": elementwise(np.where),
    "Mod": modulo,
    "Cast": cast,
    "ConstantOfShape": filled,
    "Range": arange,
    "Trilu": triangle,
}
