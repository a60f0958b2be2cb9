"""Attention as two matrix products with a softmax between them."""

import math
from types import ModuleType

from refimpl.core import Array, Gradients

from ..activation.vectorized import softmax_backward, softmax_forward
from ..reductions import unbroadcast


def hide(xp: ModuleType, a: Array, fill: float, mask: Array | None, causal: bool) -> Array:
    """`a`, with `fill` wherever a query may not see a key."""
    if causal:
        queries, keys = a.shape[-2:]
        a = xp.where(xp.arange(keys) <= xp.arange(queries)[:, None], a, fill)
    return a if mask is None else xp.where(mask, a, fill)


def attention_forward(
    xp: ModuleType, q: Array, k: Array, v: Array, mask: Array | None, scale: float, causal: bool
) -> tuple[Array, Array]:
    scores = hide(xp, scale * q @ k.swapaxes(-1, -2), -math.inf, mask, causal)
    blind = (scores == -math.inf).all(axis=-1, keepdims=True)  # nothing to attend to
    weights = xp.where(blind, 0, softmax_forward(xp, scores, axis=-1))
    y = xp.where(blind, 0, weights @ v)
    return y, xp.broadcast_to(weights, (*y.shape[:-1], k.shape[-2]))  # v may have more heads


def attention_backward(
    xp: ModuleType,
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    weights: Array,
    dy: Array,
    scale: float,
    causal: bool,
) -> Gradients:
    dv = weights.swapaxes(-1, -2) @ dy
    dweights = hide(xp, dy @ v.swapaxes(-1, -2), 0, mask, causal)
    dscores = scale * softmax_backward(xp, weights, dweights, axis=-1)
    dq = dscores @ k
    dk = dscores.swapaxes(-1, -2) @ q
    return unbroadcast(dq, q.shape), unbroadcast(dk, k.shape), unbroadcast(dv, v.shape), None
