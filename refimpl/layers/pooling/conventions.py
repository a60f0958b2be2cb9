"""What other frameworks do in max pooling."""

import numpy as np

from refimpl.core import Array, Convention, Pair, Rules

from ..maxima import MINUS_INF, NANS, TIES, maxima

BY_COLUMN = Convention("ties", "column", "the first down the columns gets the gradient")
CONVENTIONS = (*TIES, BY_COLUMN, *NANS, MINUS_INF)


def amend_max_pool(
    rules: Rules,
    ties: str,
    x: Array,
    y: Array,
    dy: Array,
    dx: Array,
    kernel: Pair,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    start: Pair,
) -> None:
    if not rules:
        return
    cells = np.indices(kernel).reshape(2, -1, order="F" if rules.get("ties") == "column" else "C")
    rows, columns = (
        start[a] - padding[a] + window[..., None] * stride[a] + cells[a] * dilation[a]
        for a, window in enumerate(np.indices(y.shape[2:]))
    )
    height, width = x.shape[2:]
    real = (start[0] <= rows) & (rows < height) & (start[1] <= columns) & (columns < width)
    pixels: Array = ..., rows.clip(0, height - 1), columns.clip(0, width - 1)
    found = maxima(x[pixels], real, {"ties": ties, **rules})

    paid, unjudged = np.zeros(x.shape), np.zeros(x.shape, bool)
    np.add.at(paid, pixels, found.shares * dy[..., None])
    np.logical_or.at(unjudged, pixels, found.open_shares)
    y[...] = np.ma.masked_array(found.value, found.open_value)
    dx[...] = np.ma.masked_array(paid, unjudged)
