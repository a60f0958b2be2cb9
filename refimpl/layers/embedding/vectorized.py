"""Embedding on whole arrays."""

from types import ModuleType

from refimpl.core import Array, Gradients


def embedding_forward(xp: ModuleType, indices: Array, weight: Array) -> Array:
    return xp.take(weight, indices, axis=0)


def embedding_backward(xp: ModuleType, indices: Array, weight: Array, dy: Array) -> Gradients:
    dweight = xp.zeros(weight.shape, dtype=dy.dtype)
    # `dweight[indices] += dy` would keep only one contribution to a repeated row.
    xp.add.at(dweight, indices, dy)
    return None, dweight
