"""Normalization on whole arrays. `axes` are those that a statistic runs over."""

import math
from types import ModuleType

from refimpl.core import Array, Gradients, Shape, chunks

from ..reductions import dot, mean_product


def channel_sum(a: Array, before: int, after: int) -> Array:
    """For each channel c, the sum of channels c - before to c + after."""
    total = a.copy()  # not a running sum, which would lose digits after one huge channel
    for shift in range(1, min(before + 1, a.shape[1])):
        total[:, shift:] += a[:, :-shift]
    for shift in range(1, min(after + 1, a.shape[1])):
        total[:, :-shift] += a[:, shift:]
    return total


def inverse_power(xp: ModuleType, a: Array, beta: float) -> Array:
    """a^-beta. For the usual beta, two square roots are four times faster than a power."""
    if beta != 0.75:
        return a**-beta
    root = xp.sqrt(a)
    return 1 / (root * xp.sqrt(root))


@chunks.split("x", whole=1)
def lrn_forward(
    xp: ModuleType, x: Array, before: int, after: int, scale: float, beta: float, k: float
) -> tuple[Array, Array]:
    denoms = k + scale * channel_sum(xp.square(x), before, after)
    return x * inverse_power(xp, denoms, beta), denoms


@chunks.split("x", "y", "denoms", "dy", whole=1)
def lrn_backward(
    xp: ModuleType, x: Array, y: Array, denoms: Array, dy: Array,
    before: int, after: int, scale: float, beta: float,
) -> Array:  # fmt: skip
    damping = channel_sum(dy * y / denoms, before=after, after=before)  # the mirrored window
    return dy * inverse_power(xp, denoms, beta) - 2 * scale * beta * x * damping


def root_mean_square(xp: ModuleType, a: Array, axes: Shape) -> Array:
    root = xp.sqrt(mean_product(xp, a, a, axes))
    # Squares leave the range of a float long before their root does. Then work in another unit.
    huge = float(xp.finfo(a.dtype).max) ** 0.6
    for unit, lost in ((huge, xp.isinf(root)), (1 / huge, root < huge**-0.7)):
        if lost.any():
            root = xp.where(lost, unit * xp.sqrt(mean_product(xp, a / unit, a / unit, axes)), root)
    return root


def centre(xp: ModuleType, x: Array, axes: Shape) -> tuple[Array, Array, Array]:
    """x - mean, the mean, and the standard deviation."""
    mean = mean_product(xp, x, None, axes)
    centred = x - mean
    deviation = root_mean_square(xp, centred, axes)
    if (abs(mean) > deviation).any():  # then the rounding of the mean matters: take it off too
        remainder = xp.where(xp.isfinite(mean), mean_product(xp, centred, None, axes), 0)
        centred -= remainder
        mean, deviation = mean + remainder, root_mean_square(xp, centred, axes)
    return centred, mean, deviation


def inverse_std(xp: ModuleType, deviation: Array, eps: float) -> Array:
    return 1 / xp.hypot(deviation, math.sqrt(eps))


def affine(a: Array, weight: Array | None, bias: Array | None = None) -> Array:
    if weight is None:
        return a if bias is None else a + bias
    y = a * weight
    if bias is not None:
        y += bias
    return y


def affine_backward(
    normalized: Array, dy: Array, axes: Shape, need_dweight: bool, need_dbias: bool
) -> Gradients:
    """dweight and dbias, which were the same all along `axes`."""
    dweight = dot(dy, normalized, axes).astype(dy.dtype) if need_dweight else None
    dbias = dot(dy, None, axes).astype(dy.dtype) if need_dbias else None
    return dweight, dbias


def standardize_backward(
    xp: ModuleType, dnormalized: Array, normalized: Array, inv_std: Array, axes: Shape,
    centred: bool = True,
) -> Array:  # fmt: skip
    """Stretching or shifting x changes nothing, so those two parts of the gradient come off."""
    dx = normalized * -mean_product(xp, dnormalized, normalized, axes)
    dx += dnormalized
    if centred:
        dx -= mean_product(xp, dnormalized, None, axes)
    dx *= inv_std
    return dx


def per_channel(like: Array, *vectors: Array | None) -> list[Array]:
    """Vectors with one value for each channel, shaped to broadcast against `like`."""
    return reshaped((1, like.shape[1], *(1,) * (like.ndim - 2)), *vectors)


def reshaped(shape: Shape, *arrays: Array | None) -> list[Array]:
    return [None if array is None else array.reshape(shape) for array in arrays]


def batch_norm_forward(
    xp: ModuleType, x: Array, weight: Array | None, bias: Array | None,
    running_mean: Array, running_var: Array,
    axes: Shape, count: int, eps: float, momentum: float, training: bool,
) -> tuple[Array, ...]:  # fmt: skip
    def channels(
        x: Array, weight: Array, bias: Array, running_mean: Array, running_var: Array
    ) -> tuple[Array, ...]:
        if training:
            normalized, mean, deviation = centre(xp, x, axes)
            if running_mean is not None and count > 0:
                unbiased = deviation**2 * (count / (count - 1))
                running_mean = (1 - momentum) * running_mean + momentum * mean
                running_var = (1 - momentum) * running_var + momentum * unbiased
        else:
            normalized, deviation = x - running_mean, xp.sqrt(running_var)
        inv_std = inverse_std(xp, deviation, eps)
        normalized *= inv_std
        return affine(normalized, weight, bias), normalized, inv_std, running_mean, running_var

    vectors = per_channel(x, weight, bias, running_mean, running_var)
    y, normalized, *statistics = chunks.apply(channels, x, *vectors, whole=axes)
    return y, normalized, *reshaped(x.shape[1:2], *statistics)


def batch_norm_backward(
    xp: ModuleType, weight: Array | None, normalized: Array, inv_std: Array, dy: Array,
    need_dx: bool, need_dweight: bool, need_dbias: bool, axes: Shape, training: bool,
) -> Gradients:  # fmt: skip
    def channels(dy: Array, normalized: Array, weight: Array, inv_std: Array) -> Gradients:
        dx = None
        if need_dx and training:
            dx = standardize_backward(xp, affine(dy, weight), normalized, inv_std, axes)
        elif need_dx:  # running statistics are constants
            dx = affine(dy, weight) * inv_std
        return dx, *affine_backward(normalized, dy, axes, need_dweight, need_dbias)

    vectors = per_channel(dy, weight, inv_std)
    dx, *dvectors = chunks.apply(channels, dy, normalized, *vectors, whole=axes)
    return dx, *reshaped(dy.shape[1:2], *dvectors), None, None


@chunks.split("x", whole="axes")
def layer_norm_forward(
    xp: ModuleType, x: Array, weight: Array | None, bias: Array | None, axes: Shape, eps: float
) -> tuple[Array, Array, Array]:
    normalized, _, deviation = centre(xp, x, axes)
    inv_std = inverse_std(xp, deviation, eps)
    normalized *= inv_std
    return affine(normalized, weight, bias), normalized, inv_std


@chunks.split("dy", "normalized", "inv_std", whole="axes", sums=2)
def layer_norm_backward(
    xp: ModuleType, weight: Array | None, normalized: Array, inv_std: Array, dy: Array,
    need_dx: bool, need_dweight: bool, need_dbias: bool, axes: Shape,
) -> Gradients:  # fmt: skip
    dx = None
    if need_dx:
        dx = standardize_backward(xp, affine(dy, weight), normalized, inv_std, axes)
    rows, features = tuple(range(axes[0])), dy.shape[axes[0] :]
    return dx, *reshaped(features, *affine_backward(normalized, dy, rows, need_dweight, need_dbias))


@chunks.split("x", whole="axes")
def rms_norm_forward(
    xp: ModuleType, x: Array, weight: Array | None, axes: Shape, eps: float
) -> tuple[Array, Array, Array]:
    inv_std = inverse_std(xp, root_mean_square(xp, x, axes), eps)
    normalized = x * inv_std
    return affine(normalized, weight), normalized, inv_std


@chunks.split("dy", "normalized", "inv_std", whole="axes", sums=1)
def rms_norm_backward(
    xp: ModuleType, weight: Array | None, normalized: Array, inv_std: Array, dy: Array,
    need_dx: bool, need_dweight: bool, axes: Shape,
) -> Gradients:  # fmt: skip
    dx = None
    if need_dx:
        dx = standardize_backward(xp, affine(dy, weight), normalized, inv_std, axes, centred=False)
    dweight, _ = affine_backward(normalized, dy, tuple(range(axes[0])), need_dweight, False)
    return dx, *reshaped(dy.shape[axes[0] :], dweight)
