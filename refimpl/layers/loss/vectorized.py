"""Losses on whole arrays."""

from types import ModuleType

from refimpl.core import Array, Gradients

from ..reductions import total


def one_hot(xp: ModuleType, labels: Array, classes: int) -> Array:
    """True at each label's class, along a new axis 1."""
    return labels[:, None] == xp.arange(classes).reshape(classes, *(1,) * (labels.ndim - 1))


def cross_entropy_forward(
    xp: ModuleType, logits: Array, labels: Array, ignore_index: int, divisor: int, reduce: bool
) -> tuple[Array, Array]:
    kept = labels[:, None] != ignore_index
    shifted = logits - logits.max(axis=1, keepdims=True)
    powers = xp.exp(shifted)
    sums = total(powers, 1, keepdims=True)
    at_label = xp.take_along_axis(shifted, xp.where(kept, labels[:, None], 0), axis=1)
    # Select, and do not multiply by the mask: 0 · NaN is NaN.
    surprise = xp.where(kept, xp.log(sums) - at_label, 0)[:, 0] / divisor
    probabilities = powers / sums
    xp.copyto(probabilities, 0, where=~kept)
    return surprise.sum() if reduce else surprise, probabilities


def cross_entropy_backward(
    xp: ModuleType, labels: Array, probabilities: Array, dy: Array, ignore_index: int, divisor: int
) -> Gradients:
    """What was predicted, less what was true."""
    kept = labels != ignore_index
    share = xp.where(kept, dy / divisor, 0)[:, None]
    truth = one_hot(xp, xp.where(kept, labels, -1), probabilities.shape[1])
    return share * (probabilities - truth), None


def euclidean_forward(xp: ModuleType, a: Array, b: Array, samples: int) -> Array:
    difference = a - b
    return xp.sum(difference / (2 * samples) * difference)


def euclidean_backward(xp: ModuleType, a: Array, b: Array, dy: Array, samples: int) -> Gradients:
    da = dy * ((a - b) / samples)
    return da, -da


def heatmap_forward(xp: ModuleType, prediction: Array, target: Array) -> tuple[Array, Array]:
    error = prediction - target
    return xp.sum(error / error.size * error), error


def heatmap_backward(xp: ModuleType, error: Array, dy: Array) -> Gradients:
    dprediction = 2 * dy * (error / error.size)
    return dprediction, -dprediction
