"""Losses on whole arrays."""

from types import ModuleType

from refimpl.core import Array, Gradients


def one_hot(xp: ModuleType, labels: Array, classes: int) -> Array:
    """True at each label's class, along a new axis 1."""
    return labels[:, None] == xp.arange(classes).reshape(classes, *(1,) * (labels.ndim - 1))


def cross_entropy_forward(
    xp: ModuleType, logits: Array, labels: Array, ignore_index: int, divisor: int, reduce: bool
) -> tuple[Array, Array]:
    kept = (labels != ignore_index)[:, None]
    shifted = logits - logits.max(axis=1, keepdims=True)
    powers = xp.exp(shifted)
    total = powers.sum(axis=1, keepdims=True)
    at_label = xp.take_along_axis(shifted, xp.where(kept, labels[:, None], 0), axis=1)
    # Select, and do not multiply by the mask: 0 · NaN is NaN.
    y = xp.where(kept, xp.log(total) - at_label, 0)[:, 0] / divisor
    return (y.sum() if reduce else y), xp.where(kept, powers / total, 0)


def cross_entropy_backward(
    xp: ModuleType, labels: Array, probabilities: Array, dy: Array,
    ignore_index: int, divisor: int, reduce: bool,
) -> tuple[Array, None]:  # fmt: skip
    share = (dy if reduce else dy[:, None]) / divisor
    dlogits = share * (probabilities - one_hot(xp, labels, probabilities.shape[1]))
    return xp.where((labels != ignore_index)[:, None], dlogits, 0), None


def euclidean_forward(xp: ModuleType, a: Array, b: Array, samples: int) -> Array:
    difference = a - b
    return xp.sum(difference / (2 * samples) * difference)


def euclidean_backward(
    xp: ModuleType, a: Array, b: Array, dy: Array, need_db: bool, samples: int
) -> Gradients:
    da = dy * ((a - b) / samples)
    return da, xp.negative(da) if need_db else None


def heatmap_forward(xp: ModuleType, prediction: Array, target: Array) -> tuple[Array, Array]:
    error = prediction - target
    return xp.sum(error / error.size * error), error


def heatmap_backward(xp: ModuleType, error: Array, dy: Array, need_dtarget: bool) -> Gradients:
    dprediction = 2 * dy * (error / error.size)
    return dprediction, xp.negative(dprediction) if need_dtarget else None
