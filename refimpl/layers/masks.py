"""Choosing by a mask, for the vectorized code.

`where` decides element by element, and a CPU guesses half of those branches wrong. Arithmetic on
the mask gives the same answer ten times sooner.
"""

from types import ModuleType

import numpy as np

from refimpl.core import Array

from .reductions import is_large


def only_where(xp: ModuleType, mask: Array, a: Array, out: Array = None) -> Array:
    """`where(mask, a, 0)`. It multiplies the bits as integers, since as floats 0 · inf is NaN."""
    if not is_large(a):
        return xp.where(mask, a, 0)
    bits, out = f"i{a.itemsize}", np.empty_like(a) if out is None else out
    np.multiply(a.view(bits), mask, out=out.view(bits))
    return out


def select(xp: ModuleType, mask: Array, a: Array, b: Array) -> Array:
    """`where(mask, a, b)`."""
    if not is_large(a):
        return xp.where(mask, a, b)
    bits = f"i{a.itemsize}"
    return ((a.view(bits) ^ b.view(bits)) * mask ^ b.view(bits)).view(a.dtype)  # a ^ b ^ b is a


def first_true(xp: ModuleType, mask: Array) -> Array:
    """`mask.argmax(axis=0)`, where every line holds a True."""
    if not is_large(mask):
        return mask.argmax(axis=0)
    countdown = xp.arange(len(mask), 0, -1, dtype=np.min_scalar_type(len(mask)))
    ranks = mask.view("uint8") * countdown.reshape(-1, *(1,) * (mask.ndim - 1))
    return len(mask) - ranks.max(axis=0).astype("int64")
