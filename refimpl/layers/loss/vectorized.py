"""Losses on whole arrays."""

from types import ModuleType

from refimpl.core import Array, Gradients
from refimpl.core.running import chunks

from ..activation.vectorized import below_peak
from ..masks import only_where
from ..reductions import dot, is_large


def one_hot(xp: ModuleType, labels: Array, classes: int) -> Array:
    """True at each label's class, along a new axis 1."""
    return labels[:, None] == xp.arange(classes).reshape(classes, *(1,) * (labels.ndim - 1))


def cross_entropy_forward(
    xp: ModuleType, logits: Array, labels: Array, ignore_index: int, divisor: int, reduce: bool
) -> tuple[Array, Array]:
    def positions(logits: Array, labels: Array, out: Array) -> tuple[Array, Array]:
        shifted, kept = below_peak(xp, logits, 1, out), labels != ignore_index
        at_label = xp.take_along_axis(shifted, xp.where(kept, labels, 0), axis=1)
        probabilities = xp.exp(shifted, out=shifted)
        total = dot(probabilities, None, 1)
        probabilities /= total
        # Select, and do not multiply by the mask: 0 · NaN is NaN.
        y = xp.where(kept, xp.log(total) - at_label, 0) / divisor
        return probabilities if kept.all() else only_where(xp, kept, probabilities), y

    probabilities, y = chunks.apply(positions, logits, labels[:, None], whole=1, into=1)
    return (y.sum() if reduce else y[:, 0]), probabilities


def cross_entropy_backward(
    xp: ModuleType, labels: Array, probabilities: Array, dy: Array,
    ignore_index: int, divisor: int, reduce: bool,
) -> tuple[Array, None]:  # fmt: skip
    kept = (labels != ignore_index)[:, None]
    share = xp.where(kept, (dy if reduce else dy[:, None]) / divisor, 0)
    if not is_large(probabilities):
        return share * (probabilities - (one_hot(xp, labels, probabilities.shape[1]) & kept)), None
    # The same with no one-hot array: scale every probability, and then mend the label's cell.
    labels = xp.where(kept, labels[:, None], 0)
    dlogits = chunks.ufunc(xp.multiply, probabilities, share)
    at_label = xp.take_along_axis(probabilities, labels, axis=1)
    xp.put_along_axis(dlogits, labels, share * (at_label - kept), axis=1)
    return dlogits, None


@chunks.split("a", "b", sums=1)
def euclidean_forward(xp: ModuleType, a: Array, b: Array, samples: int) -> Array:
    difference = a - b
    return xp.sum(difference / (2 * samples) * difference)


@chunks.split("a", "b")
def euclidean_backward(
    xp: ModuleType, a: Array, b: Array, dy: Array, need_db: bool, samples: int
) -> Gradients:
    da = dy * ((a - b) / samples)
    return da, xp.negative(da) if need_db else None


def heatmap_forward(xp: ModuleType, prediction: Array, target: Array) -> tuple[Array, Array]:
    error = chunks.ufunc(xp.subtract, prediction, target)
    return chunks.apply(lambda part: xp.sum(part / error.size * part), error, sums=1), error


def heatmap_backward(xp: ModuleType, error: Array, dy: Array, need_dtarget: bool) -> Gradients:
    dprediction = chunks.apply(lambda part: 2 * dy * (part / error.size), error)
    return dprediction, chunks.ufunc(xp.negative, dprediction) if need_dtarget else None
