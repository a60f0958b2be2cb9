"""Attention, one query at a time.

Every array is seen as a stack of matrices. n counts those of the output, and `locate` finds the
matrix of each input that broadcasts to it. i is a query, and j a key.
"""

import math

import numpy as np

from refimpl.core import Array

from ..scalars import beats, locate


def attends(mask: Array | None, n: int, i: int, j: int, causal: bool) -> bool:
    if causal and j > i:
        return False
    if mask is None:
        return True
    return bool(mask[n, i % mask.shape[1], j % mask.shape[2]])  # an axis of length 1 repeats


def attention_forward(
    q: Array, k: Array, v: Array, mask: Array | None, y: Array, weights: Array,
    scale: float, causal: bool,
    lengths: Array, q_steps: Array, k_steps: Array, v_steps: Array, mask_steps: Array,
) -> None:  # fmt: skip
    """Score each key against the query, take the softmax, and blend the values by it."""
    matrices, queries, keys = weights.shape
    scores = np.zeros(weights.shape)
    for n in range(matrices):
        nq, nk = locate(n, lengths, q_steps), locate(n, lengths, k_steps)
        nv, nm = locate(n, lengths, v_steps), locate(n, lengths, mask_steps)
        for i in range(queries):
            peak = -math.inf
            for j in range(keys):
                if attends(mask, nm, i, j, causal):
                    for d in range(q.shape[2]):
                        scores[n, i, j] += scale * q[nq, i, d] * k[nk, j, d]
                else:
                    scores[n, i, j] = -math.inf
                if beats(scores[n, i, j], peak):
                    peak = scores[n, i, j]
            if peak == -math.inf:
                continue  # nothing to attend to, so y stays 0
            total = 0.0
            for j in range(keys):
                total += math.exp(scores[n, i, j] - peak)
            for j in range(keys):
                weights[n, i, j] = math.exp(scores[n, i, j] - peak) / total
                for e in range(v.shape[2]):
                    y[n, i, e] += weights[n, i, j] * v[nv, j, e]


def attention_backward(
    q: Array, k: Array, v: Array, mask: Array | None, weights: Array,
    dy: Array, dq: Array, dk: Array, dv: Array, need_dq: bool, need_dk: bool, need_dv: bool,
    scale: float, causal: bool,
    lengths: Array, q_steps: Array, k_steps: Array, v_steps: Array, mask_steps: Array,
) -> None:  # fmt: skip
    """The three steps in reverse: the blend, the softmax, the scores."""
    matrices, queries, keys = weights.shape
    dweights = np.zeros(weights.shape)
    for n in range(matrices):
        nq, nk = locate(n, lengths, q_steps), locate(n, lengths, k_steps)
        nv, nm = locate(n, lengths, v_steps), locate(n, lengths, mask_steps)
        for i in range(queries):
            for j in range(keys if need_dv else 0):
                for e in range(v.shape[2]):
                    dv[nv, j, e] += weights[n, i, j] * dy[n, i, e]
            if not (need_dq or need_dk):
                continue
            mean_dweight = 0.0
            for j in range(keys):
                if attends(mask, nm, i, j, causal):
                    for e in range(v.shape[2]):
                        dweights[n, i, j] += dy[n, i, e] * v[nv, j, e]
                mean_dweight += weights[n, i, j] * dweights[n, i, j]
            for j in range(keys):
                dscore = scale * weights[n, i, j] * (dweights[n, i, j] - mean_dweight)
                for d in range(q.shape[2]):
                    if need_dq:
                        dq[nq, i, d] += dscore * k[nk, j, d]
                    if need_dk:
                        dk[nk, j, d] += dscore * q[nq, i, d]
