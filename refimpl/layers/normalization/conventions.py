"""Where frameworks differ in local response normalization."""

import numpy as np

from refimpl.core import Array, Convention

LRN = (
    Convention("even_window", "low", "the extra channel is always below", "PyTorch does"),
    Convention(
        "even_window", "high", "the extra channel is always above", "PaddlePaddle did in 2016"
    ),
)


def amend_lrn(x: Array, y: Array, dx: Array) -> None:
    """A running sum over the channels, as in Caffe, never recovers from a NaN or an infinity."""
    spoiled = np.broadcast_to(~np.isfinite(x).all(axis=1, keepdims=True), x.shape)
    y[spoiled & ~np.isnan(x)] = dx[spoiled] = np.ma.masked
