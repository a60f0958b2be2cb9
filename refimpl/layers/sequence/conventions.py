"""What other frameworks do in the maximum of a sequence."""

from itertools import pairwise

import numpy as np

from refimpl.core import Array, Convention, Rules

from ..maxima import MINUS_INF, NANS, TIES, maxima

EMPTY = Convention("empty", "-inf", "an empty sequence's max is -inf", "PyTorch and JAX do")
CONVENTIONS = (*TIES, *NANS, MINUS_INF, EMPTY)


def amend_sequence_max(
    rules: Rules, x: Array, bias: Array | None, y: Array, dy: Array, dx: Array,
    bounds: Array, output_max_index: bool,
) -> None:  # fmt: skip
    for s, (first, end) in enumerate(pairwise(bounds) if rules else ()):
        if first == end:
            if "empty" in rules and not output_max_index:
                y[s] = -np.inf
            continue
        found = maxima(x[first:end].T, True, rules)
        if output_max_index:
            y[s] = np.ma.masked_array(first + found.winner, found.open_shares.any(-1))
        else:
            y[s] = np.ma.masked_array(found.value + (0 if bias is None else bias), found.open_value)
            dx[first:end] = np.ma.masked_array(found.shares.T * dy[s], found.open_shares.T)
