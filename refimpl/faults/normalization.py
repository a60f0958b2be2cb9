"""Faults of normalization."""

import math

import numpy as np

from refimpl.core import Array, Gradients, Shape
from refimpl.layers import BatchNorm, LayerNorm, LocalResponseNorm, RMSNorm
from refimpl.layers.normalization import vectorized as right
from refimpl.layers.reductions import average

from .fault import fault


@fault(LocalResponseNorm, alpha=1e-4)
def lrn_no_cross_term(denoms: Array, dy: Array, beta: float) -> Array:
    """The denominator is treated as a constant. At the usual alpha that is an error of 0.01%,
    which most tolerances let through."""
    return dy * denoms**-beta


@fault(LocalResponseNorm, size=2)
def lrn_window_not_mirrored(
    x: Array, y: Array, denoms: Array, dy: Array, before: int, after: int, scale: float, beta: float
) -> Array:
    """Backward sums over forward's window, and not its mirror image. An odd size hides it."""
    return right.lrn_backward(np, x, y, denoms, dy, after, before, scale, beta)


@fault(LocalResponseNorm, direction="forward")
def lrn_alpha_not_divided(
    x: Array, before: int, after: int, alpha: float, beta: float, k: float
) -> tuple[Array, Array]:
    """alpha is used as it comes, and not divided by the size of the window."""
    return right.lrn_forward(np, x, before, after, alpha, beta, k)


@fault(BatchNorm)
def batch_norm_constant_statistics(
    weight: Array | None, normalized: Array, inv_std: Array, dy: Array
) -> Gradients:
    """The batch's mean and variance are treated as constants, as is right only in evaluation."""
    return right.batch_norm_backward(np, weight, normalized, inv_std, dy, training=False)


@fault(LayerNorm)
def layer_norm_n_minus_one(
    weight: Array | None, normalized: Array, inv_std: Array, dy: Array, axes: Shape
) -> Gradients:
    """The path through the variance divides by n − 1, but forward divided by n."""
    count = math.prod(dy.shape[axes[0] :])
    dx, *others = right.layer_norm_backward(np, weight, normalized, inv_std, dy, axes)
    through_variance = average(np, right.affine(dy, weight) * normalized, axes)
    return dx - inv_std * normalized * through_variance / max(count - 1, 1), *others


@fault(LayerNorm, direction="forward", inputs=lambda draw: [1e9 + draw.values(3, 4)])
def layer_norm_one_pass_variance(
    x: Array, weight: Array | None, bias: Array | None, axes: Shape, eps: float
) -> tuple[Array, Array, Array]:
    """The variance is mean(x²) − mean(x)², which cancels to nothing under a large offset."""
    mean = average(np, x, axes)
    inv_std = (np.maximum(average(np, x * x, axes) - mean**2, 0) + eps) ** -0.5
    return right.affine((x - mean) * inv_std, weight, bias), (x - mean) * inv_std, inv_std


@fault(RMSNorm)
def rms_norm_subtracts_mean(
    weight: Array | None, normalized: Array, inv_std: Array, dy: Array, axes: Shape
) -> Gradients:
    """Backward is LayerNorm's, with a path through a mean that forward never took."""
    return right.layer_norm_backward(np, weight, normalized, inv_std, dy, axes)[:2]
