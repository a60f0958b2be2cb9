"""Embedding on whole arrays."""

from types import ModuleType

from refimpl.core import Array
from refimpl.core.running import chunks


def embedding_forward(xp: ModuleType, indices: Array, weight: Array) -> Array:
    return xp.take(weight, indices, axis=0)


def embedding_backward(
    xp: ModuleType, indices: Array, weight: Array, dy: Array
) -> tuple[None, Array]:
    dweight, width = xp.zeros(weight.size, dtype=dy.dtype), weight.shape[1]
    indices, dy = indices.reshape(indices.size, 1), dy.reshape(indices.size, width)
    # `dweight[indices] += dy` would keep only one contribution to a repeated row.
    # `add.at` keeps all, and is several times faster on flat arrays.
    for some, _ in chunks.tiles(dy, whole=1, cost=3):
        xp.add.at(dweight, (indices[some] * width + xp.arange(width)).ravel(), dy[some].ravel())
    return None, dweight.reshape(weight.shape)
