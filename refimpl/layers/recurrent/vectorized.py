"""The LSTM on whole batches. Only what one step needs from the last stays in the loop."""

from types import ModuleType

from refimpl.core import Array
from refimpl.core.running import chunks

from ..activation.vectorized import sigmoid_backward, sigmoid_forward, tanh_backward
from ..arithmetic.vectorized import as_rows, linear_backward, linear_forward


def lstm_forward(
    xp: ModuleType, x: Array, h0: Array, c0: Array,
    weight_ih: Array, weight_hh: Array, bias: Array | None,
) -> tuple[Array, ...]:  # fmt: skip
    gates = linear_forward(xp, x, weight_ih, bias)  # so far, only x's part of their scores
    h, cells = (xp.empty((len(x), *h0.shape), dtype=x.dtype) for _ in range(2))
    hidden, cell = h0, c0
    for t in range(len(x)):
        i, f, g, o = xp.split(gates[t] + chunks.matmul(hidden, weight_hh.T), 4, axis=1)
        i, f, o = (sigmoid_forward(xp, score) for score in (i, f, o))
        g = xp.tanh(g)
        cell = f * cell + i * g
        hidden = o * xp.tanh(cell)
        gates[t], cells[t], h[t] = xp.concatenate([i, f, g, o], axis=1), cell, hidden
    return h, hidden, cell, gates, cells


def lstm_backward(
    xp: ModuleType, x: Array, h0: Array, c0: Array, weight_ih: Array, weight_hh: Array,
    h: Array, gates: Array, cells: Array, dh: Array, dh_last: Array, dc_last: Array,
    need_dx: bool, need_dweight_ih: bool, need_dweight_hh: bool, need_dbias: bool,
) -> tuple[Array | None, ...]:  # fmt: skip
    dscores = xp.empty_like(gates)
    dhidden, dcell = dh_last, dc_last
    for t in reversed(range(len(x))):
        i, f, g, o = xp.split(gates[t], 4, axis=1)
        squashed = xp.tanh(cells[t])
        dhidden = dhidden + dh[t]
        dcell = dcell + tanh_backward(xp, squashed, dhidden * o)
        di = sigmoid_backward(xp, i, dcell * g)
        df = sigmoid_backward(xp, f, dcell * (cells[t - 1] if t else c0))
        dg = tanh_backward(xp, g, dcell * i)
        do = sigmoid_backward(xp, o, dhidden * squashed)
        dscores[t] = xp.concatenate([di, df, dg, do], axis=1)
        dhidden, dcell = chunks.matmul(dscores[t], weight_hh), dcell * f
    # All steps share the weights, so one product sums their gradients.
    dx, dweight_ih, dbias = linear_backward(
        xp, x, weight_ih, dscores, need_dx, need_dweight_ih, need_dbias
    )
    dweight_hh = None
    if need_dweight_hh:
        dweight_hh = chunks.matmul(as_rows(dscores).T, as_rows(xp.concatenate([h0[None], h])[:-1]))
    return dx, dhidden, dcell, dweight_ih, dweight_hh, dbias
