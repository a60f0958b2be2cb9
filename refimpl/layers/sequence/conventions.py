"""What other frameworks do in the maximum of a sequence."""

import numpy as np

from refimpl.core import Array, Convention, Rules

from ..maxima import MINUS_INF, NANS, TIES, maxima

EMPTY = Convention("empty", "-inf", "an empty sequence's max is -inf", "PyTorch and JAX do")
CONVENTIONS = (*TIES, *NANS, MINUS_INF, EMPTY)


def amend_sequence_max(
    rules: Rules,
    x: Array,
    bias: Array | None,
    y: Array,
    dy: Array,
    dx: Array,
    bounds: Array,
    output_max_index: bool,
) -> None:
    lengths = np.diff(bounds)
    if not rules or not len(lengths):
        return
    if len(x):
        rows = bounds[:-1, None] + np.arange(lengths.max())  # each sequence, padded to the longest
        real = rows < bounds[1:, None]
        found = maxima(x[rows * real].swapaxes(1, 2), real[:, None], rules)
        full = lengths > 0
        if output_max_index:
            winners = bounds[:-1, None] + found.winner
            y[full] = np.ma.masked_array(winners, found.open_shares.any(-1))[full]
        else:
            value = found.value + (0 if bias is None else bias)
            y[full] = np.ma.masked_array(value, found.open_value)[full]
            paid = np.ma.masked_array(found.shares * dy[..., None], found.open_shares)
            dx[...] = paid.swapaxes(1, 2)[real]
    if "empty" in rules and not output_max_index:
        y[lengths == 0] = -np.inf
