"""Attention as two matrix products with a softmax between them."""

import math
from types import ModuleType

from refimpl.core import Array, Gradients, Shape
from refimpl.core.running import chunks

from ..activation.vectorized import softmax_backward, softmax_forward
from ..reductions import unbroadcast

MATRIX = (-2, -1)


def hide(xp: ModuleType, a: Array, fill: float, mask: Array | None, causal: bool) -> Array:
    """`a`, with `fill` wherever a query may not see a key."""
    if causal:
        queries, keys = a.shape[-2:]
        a = xp.where(xp.arange(keys) <= xp.arange(queries)[:, None], a, fill)
    return a if mask is None else xp.where(mask, a, fill)


def for_each_head(xp: ModuleType, pairs: Shape, *arrays: Array | None) -> list[Array]:
    """Views with all the leading axes of the scores, so that they can be cut alike."""

    def spread(a: Array) -> Array:
        shape = (*pairs[:-2], *(1, 1, *a.shape)[-2:])
        return a if a.shape == shape else xp.broadcast_to(a, shape)

    return [None if a is None else spread(a) for a in arrays]


def attention_forward(
    xp: ModuleType, q: Array, k: Array, v: Array, mask: Array | None,
    scale: float, causal: bool, pairs: Shape,
) -> tuple[Array, Array]:  # fmt: skip
    def heads(q: Array, k: Array, v: Array, mask: Array | None) -> tuple[Array, Array]:
        scores = hide(xp, chunks.matmul(scale * q, k.swapaxes(-1, -2)), -math.inf, mask, causal)
        weights = softmax_forward(xp, scores, axis=-1)
        blind = (scores == -math.inf).all(axis=-1, keepdims=True)  # nothing to attend to
        if not blind.any():
            return chunks.matmul(weights, v), weights
        weights = xp.where(blind, 0, weights)
        return xp.where(blind, 0, chunks.matmul(weights, v)), weights

    cost = 1 + pairs[-1] / max(q.shape[-1], 1)  # the scores of a query, for each of its numbers
    return chunks.apply(heads, *for_each_head(xp, pairs, q, k, v, mask), whole=MATRIX, cost=cost)


def attention_backward(
    xp: ModuleType, q: Array, k: Array, v: Array, mask: Array | None, weights: Array, dy: Array,
    need_dq: bool, need_dk: bool, need_dv: bool, scale: float, causal: bool,
) -> Gradients:  # fmt: skip
    def heads(weights: Array, dy: Array, q: Array, k: Array, v: Array, mask: Array) -> Gradients:
        dq = dk = None
        if need_dq or need_dk:
            dweights = hide(xp, chunks.matmul(dy, v.swapaxes(-1, -2)), 0, mask, causal)
            dscores = scale * softmax_backward(xp, weights, dweights, axis=-1)
            dq = chunks.matmul(dscores, k) if need_dq else None
            dk = chunks.matmul(dscores.swapaxes(-1, -2), q) if need_dk else None
        return dq, dk, chunks.matmul(weights.swapaxes(-1, -2), dy) if need_dv else None

    arrays = for_each_head(xp, weights.shape, q, k, v, mask)
    gradients = chunks.apply(heads, weights, dy, *arrays, whole=MATRIX)
    shaped = zip(gradients, (q, k, v), strict=True)
    return *(None if d is None else unbroadcast(d, a.shape) for d, a in shaped), None
