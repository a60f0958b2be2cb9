"""Faults of the CRF. Both shipped."""

from typing import Any

import numpy as np

from refimpl.core import Array, Draw
from refimpl.core.definition.functions import arguments
from refimpl.layers import MultiStageCRF
from refimpl.layers.crf.vectorized import crf_backward

from .fault import fault

ORIGIN = "taigw/caffe"


def backward(**given: Any) -> list[Array | None]:
    return list(crf_backward(**arguments(crf_backward, given)))


def two_scribbled_samples(draw: Draw) -> list[Array]:
    scribbles = np.full((2, 3, 4), -1)
    scribbles[0, 1, 1] = 1
    image, unary = draw.values(2, 1, 3, 4), draw.values(2, 2, 3, 4)
    return [image, unary, scribbles, 1 - np.eye(2), np.array([1.0, 0.5, 1.5, 1.0, 1.0])]


@fault(MultiStageCRF, "not-accumulated", origin=ORIGIN, inputs=two_scribbled_samples)
def crf_compatibility_last_sample(dy: Array, **given: Any) -> list[Array | None]:
    """Each sample overwrites the compatibility's gradient, so only the last one counts."""
    last = np.zeros(dy.shape)
    last[-1:] = dy[-1:]
    gradients = backward(dy=dy, **given)
    gradients[3] = backward(dy=last, **given)[3]
    return gradients


@fault(MultiStageCRF, "sparse", origin=ORIGIN, inputs=two_scribbled_samples)
def crf_leaks_at_scribbles(scribbles: Array, dy: Array, **given: Any) -> list[Array | None]:
    """A scribble replaces the unary score, yet the gradient of the replacement is passed to it."""
    gradients = backward(scribbles=scribbles, dy=dy, **given)
    # A scribbled pixel is certain, so its softmax is flat and dy is all that reaches its score.
    gradients[1] = np.where(scribbles[:, None] < 0, gradients[1], dy)
    return gradients
