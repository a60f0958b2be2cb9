"""The LSTM and attention."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from refimpl import layers
from refimpl.core import Array

from ...errors import UnsupportedError
from ..translation import Translation
from .table import translates

DIRECTIONS = {"forward": (1,), "reverse": (-1,), "bidirectional": (1, -1)}
ATTENTION = {  # its attributes, with their defaults
    **dict.fromkeys(("is_causal", "softcap", "q_num_heads", "kv_num_heads"), 0),
    **dict.fromkeys(("left_window_size", "right_window_size"), -1),
    **dict.fromkeys(("scale", "qk_matmul_output_mode", "softmax_precision")),
}


@translates(
    "LSTM",
    gives=3,
    activations=lambda names: names in (["Sigmoid", "Tanh", "Tanh"] * n for n in (1, 2)),
    input_forget=lambda coupled: not coupled,
    **dict.fromkeys(("hidden_size", "direction", "layout")),
)
def lstm(t: Translation, x: str, w: str, r: str, *optional: Any, **how: Any) -> list[str]:
    b, lengths, h0, c0, peepholes = optional + (None,) * (5 - len(optional))
    layout, direction = how.get("layout"), how.get("direction", "forward")

    def swapped(blob: str) -> str:
        return t.transpose(blob, (1, 0, 2)) if layout else blob

    x, size = swapped(x), t.shape(r)[2]
    steps, samples, _ = t.shape(x)
    if peepholes or any(length != steps for length in t.numbers(lengths)):
        raise UnsupportedError("it has peepholes, or sequences of different lengths.")
    t.afford([4 * size + steps + samples * size])
    gates = np.arange(4 * size).reshape(4, size)[[0, 2, 3, 1]].ravel()  # ONNX has i, o, f, g
    zeros = t.constant(np.zeros((samples, size)), x)

    results = []
    for d, step in enumerate(DIRECTIONS[direction]):
        weights = [t.take(t.reshape(m, (-1, t.shape(m)[2])), gates + 4 * size * d) for m in (w, r)]
        bias = None
        if b:
            halves = (t.take(t.reshape(b, (-1,)), gates + 4 * size * (2 * d + i)) for i in (0, 1))
            bias = t.add(layers.Add(), *halves)
        states = [t.take(swapped(state), d) if state else zeros for state in (h0, c0)]
        order = np.arange(steps)[::step]
        h = t.add(layers.LSTM(), x if step == 1 else t.take(x, order), *states, *weights, bias)
        every = t.reshape(h if step == 1 else t.take(h, order), (steps, 1, samples, size))
        results.append([every, *(t.reshape(f"{h}.{i}", (1, samples, size)) for i in (1, 2))])
    all_h, last_h, last_c = zip(*results, strict=True)
    y = t.transpose(t.concat(all_h, 1), (2, 0, 1, 3) if layout else range(4))
    return [y, swapped(t.concat(last_h, 0)), swapped(t.concat(last_c, 0))]


@translates("Attention", gives=3, **dict.fromkeys(ATTENTION))
def attention(t: Translation, q: str, k: str, v: str, *optional: Any, **given: Any) -> list[str]:
    mask, past_k, past_v, lengths = optional + (None,) * (4 - len(optional))
    how = SimpleNamespace(**ATTENTION | given)
    packed = len(t.shape(q)) == 3  # the heads lie side by side on the last axis
    if packed:
        q, k, v = (
            t.transpose(t.reshape(blob, (*t.shape(blob)[:2], heads, -1)), (0, 2, 1, 3))
            for blob, heads in ((q, how.q_num_heads), (k, how.kv_num_heads), (v, how.kv_num_heads))
        )
    past = t.shape(past_k)[2] if past_k else 0
    if past_k and past_v:
        k, v = t.concat([past_k, k], 2), t.concat([past_v, v], 2)
    present = [k, v]
    (samples, heads, queries, _), (_, shared, keys, _) = t.shape(q), t.shape(k)
    if heads != shared:
        t.afford([heads])
        k, v = (t.take(blob, np.repeat(range(shared), heads // shared), 1) for blob in (k, v))

    t.afford([samples, heads, queries, keys])
    valid = np.array(t.numbers(lengths) or [keys]).reshape(-1, 1, 1, 1)
    ahead = np.arange(keys) - np.arange(queries)[:, None] - (valid - queries if lengths else past)
    allowed = np.arange(keys) < valid
    later = 0 if how.is_causal else how.right_window_size
    for reach, sign in ((later, 1), (how.left_window_size, -1)):
        allowed = allowed & ((sign * ahead <= reach) | (reach < 0))
    bias, allowed = _split_mask(t, mask, allowed) if mask else (None, allowed)

    if bias or how.softcap:  # our Attention has neither
        scale = t.shape(q)[-1] ** -0.5 if how.scale is None else how.scale
        scores = t.add(layers.MatMul(), q, t.transpose(k, (0, 1, 3, 2)))
        scores = t.scale(scores, scale / (how.softcap or 1))
        if how.softcap:
            scores = t.scale(t.add(layers.Tanh(), scores), how.softcap)
        y = t.add(layers.MatMul(), _masked_softmax(t, scores, bias, allowed), v)
    else:
        masked = None if allowed.all() else t.constant(allowed)
        y = t.add(layers.Attention(scale=how.scale), q, k, v, masked)
    if packed:
        y = t.reshape(t.transpose(y, (0, 2, 1, 3)), (samples, queries, -1))
    return [y, *present]


def _split_mask(t: Translation, mask: str, allowed: Array) -> tuple[str | None, Array]:
    """What a mask adds to the scores, and what it still allows. It may be short of keys."""
    keys, given, values = allowed.shape[-1], t.shape(mask)[-1], t.peek(mask)
    short = [(0, keys - given)]
    allowed = allowed & (np.arange(keys) < given)
    if values is None or (values.dtype != bool and not (values == -math.inf).any()):
        return t.pad(mask, short), allowed
    values = np.pad(t.value(mask), [(0, 0)] * (values.ndim - 1) + short)
    if values.dtype == bool:
        return None, allowed & values
    finite = values != -math.inf
    return t.constant(np.where(finite, values, 0), mask), allowed & finite


def _masked_softmax(t: Translation, scores: str, bias: str | None, allowed: Array) -> str:
    if bias:
        scores = t.add(layers.Add(), scores, bias)
    alive = allowed.any(axis=-1, keepdims=True)  # a query with no key gives 0
    if not allowed.all():
        barred = t.constant(np.where(allowed | ~alive, 0, -math.inf), scores)
        scores = t.add(layers.Add(), scores, barred)
    return t.scale(t.add(layers.Softmax(), scores), alive)
