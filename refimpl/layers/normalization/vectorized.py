"""Normalization on whole arrays. `axes` are those that a statistic runs over."""

import math
from types import ModuleType

from refimpl.core import Array, Shape

from ..reductions import average, total, unbroadcast


def channel_sum(a: Array, before: int, after: int) -> Array:
    """For each channel c, the sum of channels c - before to c + after."""
    total = a.copy()  # not a running sum, which would lose digits after one huge channel
    for shift in range(1, min(before + 1, a.shape[1])):
        total[:, shift:] += a[:, :-shift]
    for shift in range(1, min(after + 1, a.shape[1])):
        total[:, :-shift] += a[:, shift:]
    return total


def lrn_forward(
    xp: ModuleType, x: Array, before: int, after: int, scale: float, beta: float, k: float
) -> tuple[Array, Array]:
    denoms = k + scale * channel_sum(xp.square(x), before, after)
    return x * denoms**-beta, denoms


def lrn_backward(
    xp: ModuleType, x: Array, y: Array, denoms: Array, dy: Array,
    before: int, after: int, scale: float, beta: float,
) -> Array:  # fmt: skip
    damping = channel_sum(dy * y / denoms, before=after, after=before)  # the mirrored window
    return dy * xp.power(denoms, -beta) - 2 * scale * beta * x * damping


def centre(xp: ModuleType, x: Array, axes: Shape) -> tuple[Array, Array]:
    """x - mean, and the mean. The second pass takes off what rounding left after the first."""
    mean = average(xp, x, axes)
    centred = x - mean
    remainder = xp.where(xp.isfinite(mean), average(xp, centred, axes), 0)
    return centred - remainder, mean + remainder


def root_mean_square(xp: ModuleType, a: Array, axes: Shape) -> Array:
    root = xp.sqrt(average(xp, a * a, axes))
    # Squares leave the range of a float long before their root does. Then work in another unit.
    huge = float(xp.finfo(a.dtype).max) ** 0.6
    for unit, lost in ((huge, xp.isinf(root)), (1 / huge, root < huge**-0.7)):
        if lost.any():
            root = xp.where(lost, unit * xp.sqrt(average(xp, (a / unit) ** 2, axes)), root)
    return root


def affine(a: Array, weight: Array | None, bias: Array | None = None) -> Array:
    a = a if weight is None else a * weight
    return a if bias is None else a + bias


def per_channel(vector: Array | None, like: Array) -> Array:
    """A vector with one value for each channel, shaped to broadcast against `like`."""
    return None if vector is None else vector.reshape(len(vector), *(1,) * (like.ndim - 2))


def standardize_backward(
    xp: ModuleType, dnormalized: Array, normalized: Array, axes: Shape
) -> Array:
    """Shifting or stretching x changes nothing, so those two parts of the gradient come off."""
    through_variance = average(xp, dnormalized * normalized, axes)
    return dnormalized - average(xp, dnormalized, axes) - normalized * through_variance


def batch_norm_forward(
    xp: ModuleType, x: Array, weight: Array | None, bias: Array | None,
    running_mean: Array, running_var: Array,
    axes: Shape, count: int, eps: float, momentum: float, training: bool,
) -> tuple[Array, ...]:  # fmt: skip
    if training:
        centred, mean = centre(xp, x, axes)
        deviation = root_mean_square(xp, centred, axes).ravel()
        if running_mean is not None and count > 0:
            unbiased = deviation**2 * (count / (count - 1))
            running_mean = (1 - momentum) * running_mean + momentum * mean.ravel()
            running_var = (1 - momentum) * running_var + momentum * unbiased
    else:
        centred, deviation = x - per_channel(running_mean, x), xp.sqrt(running_var)
    inv_std = 1 / xp.hypot(deviation, math.sqrt(eps))
    normalized = centred * per_channel(inv_std, x)
    y = affine(normalized, per_channel(weight, x), per_channel(bias, x))
    return y, normalized, inv_std, running_mean, running_var


def batch_norm_backward(
    xp: ModuleType, weight: Array | None, normalized: Array, inv_std: Array, dy: Array,
    need_dx: bool, need_dweight: bool, need_dbias: bool, axes: Shape, training: bool,
) -> tuple[Array | None, ...]:  # fmt: skip
    dx = None
    if need_dx:
        dx = affine(dy, per_channel(weight, dy))
        if training:  # running statistics are constants
            dx = standardize_backward(xp, dx, normalized, axes)
        dx = dx * per_channel(inv_std, dy)
    dweight = total(dy * normalized, axes) if need_dweight else None
    dbias = total(dy, axes) if need_dbias else None
    return dx, dweight, dbias, None, None


def layer_norm_forward(
    xp: ModuleType, x: Array, weight: Array | None, bias: Array | None, axes: Shape, eps: float
) -> tuple[Array, Array, Array]:
    y, normalized, inv_std = rms_norm_forward(xp, centre(xp, x, axes)[0], weight, axes, eps)
    return affine(y, None, bias), normalized, inv_std


def layer_norm_backward(
    xp: ModuleType, weight: Array | None, normalized: Array, inv_std: Array, dy: Array,
    need_dx: bool, need_dweight: bool, need_dbias: bool, axes: Shape,
) -> tuple[Array | None, ...]:  # fmt: skip
    dx = (
        inv_std * standardize_backward(xp, affine(dy, weight), normalized, axes)
        if need_dx
        else None
    )
    dweight = unbroadcast(dy * normalized, dy.shape[axes[0] :]) if need_dweight else None
    dbias = unbroadcast(dy, dy.shape[axes[0] :]) if need_dbias else None
    return dx, dweight, dbias


def rms_norm_forward(
    xp: ModuleType, x: Array, weight: Array | None, axes: Shape, eps: float
) -> tuple[Array, Array, Array]:
    inv_std = 1 / xp.hypot(root_mean_square(xp, x, axes), math.sqrt(eps))
    normalized = x * inv_std
    return affine(normalized, weight), normalized, inv_std


def rms_norm_backward(
    xp: ModuleType, weight: Array | None, normalized: Array, inv_std: Array, dy: Array,
    need_dx: bool, need_dweight: bool, axes: Shape,
) -> tuple[Array | None, Array | None]:  # fmt: skip
    dx = None
    if need_dx:
        dnormalized = affine(dy, weight)
        dx = inv_std * (dnormalized - normalized * average(xp, dnormalized * normalized, axes))
    dweight = unbroadcast(dy * normalized, dy.shape[axes[0] :]) if need_dweight else None
    return dx, dweight
