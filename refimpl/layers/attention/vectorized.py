"""Attention as two matrix products with a softmax between them."""

import math
from types import ModuleType

from refimpl.core import Array, Shape

from ..activation.vectorized import softmax_backward, softmax_forward
from ..reductions import unbroadcast


def hide(xp: ModuleType, a: Array, fill: float, mask: Array | None, causal: bool) -> Array:
    """`a`, with `fill` wherever a query may not see a key."""
    if causal:
        queries, keys = a.shape[-2:]
        a = xp.where(xp.arange(keys) <= xp.arange(queries)[:, None], a, fill)
    return a if mask is None else xp.where(mask, a, fill)


def attention_forward(
    xp: ModuleType, q: Array, k: Array, v: Array, mask: Array | None,
    scale: float, causal: bool, pairs: Shape,
) -> tuple[Array, Array]:  # fmt: skip
    scores = xp.broadcast_to((scale * q) @ k.swapaxes(-1, -2), pairs)
    scores = hide(xp, scores, -math.inf, mask, causal)
    blind = (scores == -math.inf).all(axis=-1, keepdims=True)  # nothing to attend to
    weights = xp.where(blind, 0, softmax_forward(xp, scores, axis=-1))
    return xp.where(blind, 0, weights @ v), weights


def attention_backward(
    xp: ModuleType, q: Array, k: Array, v: Array, mask: Array | None, weights: Array, dy: Array,
    need_dq: bool, need_dk: bool, need_dv: bool, scale: float, causal: bool,
) -> tuple[Array | None, ...]:  # fmt: skip
    dq = dk = dv = None
    if need_dv:
        dv = unbroadcast(weights.swapaxes(-1, -2) @ dy, v.shape)
    if need_dq or need_dk:
        dweights = hide(xp, dy @ v.swapaxes(-1, -2), 0, mask, causal)
        dscores = scale * softmax_backward(xp, weights, dweights, axis=-1)
        dq = unbroadcast(dscores @ k, q.shape) if need_dq else None
        dk = unbroadcast(dscores.swapaxes(-1, -2) @ q, k.shape) if need_dk else None
    return dq, dk, dv, None
