"""Faults of the CRF. Both shipped."""

import numpy as np

from refimpl.core import Array, Draw
from refimpl.layers import MultiStageCRF
from refimpl.layers.crf.vectorized import crf_backward
from refimpl.layers.windows import Windows

from .fault import fault

ORIGIN = "taigw/caffe"


def two_scribbled_samples(draw: Draw) -> list[Array]:
    scribbles = np.full((2, 3, 4), -1)
    scribbles[0, 1, 1] = 1
    image, unary = draw.values(2, 1, 3, 4), draw.values(2, 2, 3, 4)
    return [image, unary, scribbles, 1 - np.eye(2), np.array([1.0, 0.5, 1.5, 1.0, 1.0])]


@fault(MultiStageCRF, "not-accumulated", origin=ORIGIN, inputs=two_scribbled_samples)
def crf_compatibility_last_sample(
    image: Array, scribbles: Array, compatibility: Array, pairwise: tuple[Array, ...],
    kernel: Array, beliefs: Array, messages: Array, dy: Array,
    potential: str, windows: Windows, offsets: Array,
) -> list[Array | None]:  # fmt: skip
    """Each sample overwrites the compatibility's gradient, so only the last one counts."""
    last = np.zeros(dy.shape)
    last[-1:] = dy[-1:]
    arrays = image, scribbles, compatibility, pairwise, kernel, beliefs, messages
    rest = True, True, (True,), potential, windows, offsets
    gradients = list(crf_backward(np, *arrays, dy, *rest))
    gradients[3] = crf_backward(np, *arrays, last, *rest)[3]
    return gradients


@fault(MultiStageCRF, "sparse", origin=ORIGIN, inputs=two_scribbled_samples)
def crf_leaks_at_scribbles(
    image: Array, scribbles: Array, compatibility: Array, pairwise: tuple[Array, ...],
    kernel: Array, beliefs: Array, messages: Array, dy: Array,
    potential: str, windows: Windows, offsets: Array,
) -> list[Array | None]:  # fmt: skip
    """A scribble replaces the unary score, yet the gradient of the replacement is passed to it."""
    arrays = image, scribbles, compatibility, pairwise, kernel, beliefs, messages
    gradients = list(
        crf_backward(np, *arrays, dy, True, True, (True,), potential, windows, offsets)
    )
    # A scribbled pixel is certain, so its softmax is flat and dy is all that reaches its score.
    gradients[1] = np.where(scribbles[:, None] < 0, gradients[1], dy)
    return gradients
