"""Normalization on whole arrays. `axes` are those that a statistic runs over."""

import math
from types import ModuleType

from refimpl.core import Array, Gradients, Shape
from refimpl.core.running import chunks

from ..reductions import dot, mean_product


def channel_sum(a: Array, before: int, after: int) -> Array:
    """For each channel c, the sum of channels c - before to c + after."""
    total = a.copy()  # not a running sum, which would lose digits after one huge channel
    for shift in range(1, min(before + 1, a.shape[1])):
        total[:, shift:] += a[:, :-shift]
    for shift in range(1, min(after + 1, a.shape[1])):
        total[:, :-shift] += a[:, shift:]
    return total


def power(xp: ModuleType, a: Array, beta: float) -> Array:
    """a^beta. For the usual beta, two square roots are four times faster."""
    if beta != 0.75:
        return a**beta
    root = xp.sqrt(a)
    root *= xp.sqrt(root)
    return root


@chunks.split("x", whole=1, into=["y", "denoms"])
def lrn_forward(
    xp: ModuleType, x: Array, before: int, after: int, scale: float, beta: float, k: float,
    y: Array = None, denoms: Array = None,
) -> tuple[Array, Array]:  # fmt: skip
    denoms = xp.multiply(scale, channel_sum(xp.square(x), before, after), out=denoms)
    denoms += k
    return xp.divide(x, power(xp, denoms, beta), out=y), denoms


@chunks.split("x", "y", "denoms", "dy", whole=1, into=["dx"])
def lrn_backward(
    xp: ModuleType, x: Array, y: Array, denoms: Array, dy: Array,
    before: int, after: int, scale: float, beta: float, dx: Array = None,
) -> Array:  # fmt: skip
    damping = channel_sum(dy * y / denoms, before=after, after=before)  # the mirrored window
    damping *= 2 * scale * beta * x
    dx = xp.divide(dy, power(xp, denoms, beta), out=dx)
    dx -= damping
    return dx


def root_mean_square(xp: ModuleType, a: Array, axes: Shape) -> Array:
    root = xp.sqrt(mean_product(xp, a, a, axes))
    # Squares leave the range of a float long before their root does. Then work in another unit.
    huge = float(xp.finfo(a.dtype).max) ** 0.6
    for unit, lost in ((huge, xp.isinf(root)), (1 / huge, root < huge**-0.7)):
        if lost.any():
            root = xp.where(lost, unit * xp.sqrt(mean_product(xp, a / unit, a / unit, axes)), root)
    return root


def centre(xp: ModuleType, x: Array, axes: Shape, out: Array) -> tuple[Array, Array, Array]:
    """x - mean, the mean, and the standard deviation."""
    mean = mean_product(xp, x, None, axes)
    centred = xp.subtract(x, mean, out=out)
    deviation = root_mean_square(xp, centred, axes)
    if (abs(mean) > deviation).any():  # then the rounding of the mean matters: take it off too
        remainder = xp.where(xp.isfinite(mean), mean_product(xp, centred, None, axes), 0)
        centred -= remainder
        mean, deviation = mean + remainder, root_mean_square(xp, centred, axes)
    return centred, mean, deviation


def inverse_std(xp: ModuleType, deviation: Array, eps: float) -> Array:
    return 1 / xp.hypot(deviation, math.sqrt(eps))


def affine(
    xp: ModuleType, a: Array, weight: Array | None, bias: Array | None = None, out: Array = None
) -> Array:
    y = xp.multiply(a, 1 if weight is None else weight, out=out)
    if bias is not None:
        y += bias
    return y


def affine_backward(
    normalized: Array, dy: Array, axes: Shape, need_dweight: bool, need_dbias: bool
) -> tuple[Array, Array]:
    """dweight and dbias, which were the same all along `axes`."""
    dweight = dot(dy, normalized, axes) if need_dweight else None
    dbias = dot(dy, None, axes) if need_dbias else None
    return dweight, dbias


def standardize_backward(
    xp: ModuleType, dy: Array, weight: Array | None, normalized: Array, inv_std: Array,
    axes: Shape, out: Array, centred: bool = True,
) -> Array:  # fmt: skip
    """Stretching or shifting x changes nothing, so those two parts of the gradient come off."""
    dx = affine(xp, dy, weight, out=out)
    through_variance = mean_product(xp, dx, normalized, axes)
    if centred:
        dx -= mean_product(xp, dx, None, axes)
    dx -= normalized * through_variance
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
        x: Array, weight: Array, bias: Array, running_mean: Array, running_var: Array,
        y: Array, normalized: Array,
    ) -> tuple[Array, ...]:  # fmt: skip
        if training:
            normalized, mean, deviation = centre(xp, x, axes, out=normalized)
            if running_mean is not None and count > 0:
                unbiased = deviation**2 * (count / (count - 1))
                running_mean = (1 - momentum) * running_mean + momentum * mean
                running_var = (1 - momentum) * running_var + momentum * unbiased
        else:
            normalized = xp.subtract(x, running_mean, out=normalized)
            deviation = xp.sqrt(running_var)
        inv_std = inverse_std(xp, deviation, eps)
        normalized *= inv_std
        y = affine(xp, normalized, weight, bias, out=y)
        return y, normalized, inv_std, running_mean, running_var

    vectors = per_channel(x, weight, bias, running_mean, running_var)
    y, normalized, *statistics = chunks.apply(channels, x, *vectors, whole=axes, into=2)
    return y, normalized, *reshaped(x.shape[1:2], *statistics)


def batch_norm_backward(
    xp: ModuleType, weight: Array | None, normalized: Array, inv_std: Array, dy: Array,
    need_dx: bool, need_dweight: bool, need_dbias: bool, axes: Shape, training: bool,
) -> Gradients:  # fmt: skip
    """A channel has one weight, so dweight and dbias are also the two sums that dx needs."""
    count, need_sums = math.prod(dy.shape[axis] for axis in axes), need_dx and training

    def channels(
        dy: Array, normalized: Array, weight: Array, inv_std: Array, dx: Array
    ) -> Gradients:
        needs = need_dweight or need_sums, need_dbias or need_sums
        dweight, dbias = affine_backward(normalized, dy, axes, *needs)
        gain = affine(xp, inv_std, weight)
        if not need_dx:
            dx = None
        elif not training:  # running statistics are constants
            dx = xp.multiply(dy, gain, out=dx)
        elif xp.isfinite(gain * dweight * dbias).all():
            dx = affine(xp, normalized, -dweight / count, -dbias / count, out=dx)
            dx += dy
            dx *= gain
        else:  # a sum may overflow where its mean does not
            dx = standardize_backward(xp, dy, weight, normalized, inv_std, axes, out=dx)
        return dx, dweight, dbias

    vectors = per_channel(dy, weight, inv_std)
    dx, *dvectors = chunks.apply(channels, dy, normalized, *vectors, whole=axes, into=1)
    return dx, *reshaped(dy.shape[1:2], *dvectors), None, None


@chunks.split("x", whole="axes", into=["y", "normalized"])
def layer_norm_forward(
    xp: ModuleType, x: Array, weight: Array | None, bias: Array | None, axes: Shape, eps: float,
    y: Array = None, normalized: Array = None,
) -> tuple[Array, Array, Array]:  # fmt: skip
    normalized, _, deviation = centre(xp, x, axes, out=normalized)
    inv_std = inverse_std(xp, deviation, eps)
    normalized *= inv_std
    return affine(xp, normalized, weight, bias, out=y), normalized, inv_std


@chunks.split("dy", "normalized", "inv_std", whole="axes", into=["dx"], sums=2)
def layer_norm_backward(
    xp: ModuleType, weight: Array | None, normalized: Array, inv_std: Array, dy: Array,
    need_dx: bool, need_dweight: bool, need_dbias: bool, axes: Shape, dx: Array = None,
) -> Gradients:  # fmt: skip
    dx = standardize_backward(xp, dy, weight, normalized, inv_std, axes, dx) if need_dx else None
    rows, features = tuple(range(axes[0])), dy.shape[axes[0] :]
    return dx, *reshaped(features, *affine_backward(normalized, dy, rows, need_dweight, need_dbias))


@chunks.split("x", whole="axes", into=["y", "normalized"])
def rms_norm_forward(
    xp: ModuleType, x: Array, weight: Array | None, axes: Shape, eps: float,
    y: Array = None, normalized: Array = None,
) -> tuple[Array, Array, Array]:  # fmt: skip
    inv_std = inverse_std(xp, root_mean_square(xp, x, axes), eps)
    normalized = xp.multiply(x, inv_std, out=normalized)
    return affine(xp, normalized, weight, out=y), normalized, inv_std


@chunks.split("dy", "normalized", "inv_std", whole="axes", into=["dx"], sums=1)
def rms_norm_backward(
    xp: ModuleType, weight: Array | None, normalized: Array, inv_std: Array, dy: Array,
    need_dx: bool, need_dweight: bool, axes: Shape, dx: Array = None,
) -> Gradients:  # fmt: skip
    if need_dx:
        dx = standardize_backward(xp, dy, weight, normalized, inv_std, axes, dx, centred=False)
    dweight, _ = affine_backward(normalized, dy, tuple(range(axes[0])), need_dweight, False)
    return dx if need_dx else None, *reshaped(dy.shape[axes[0] :], dweight)
