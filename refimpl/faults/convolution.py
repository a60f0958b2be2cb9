"""Faults of convolutions and of the linear layer."""

from dataclasses import replace

import numpy as np

from refimpl.core import Array, Draw, Gradients
from refimpl.layers import Conv2d, ConvTranspose2d, Linear
from refimpl.layers.arithmetic.vectorized import as_rows, linear_backward
from refimpl.layers.convolution import vectorized as right
from refimpl.layers.windows import Windows

from .fault import fault


def backward(
    x: Array, weight: Array, dy: Array, windows: Windows, groups: int
) -> tuple[Array, ...]:
    return right.conv_backward(np, x, weight, dy, windows, groups)


def three_samples(draw: Draw) -> list[Array]:
    return [draw.values(3, 1, 4, 5), draw.values(2, 1, 2, 2), draw.values(2)]


@fault(Conv2d)
def conv_flipped_kernel(
    x: Array, weight: Array, dy: Array, windows: Windows, groups: int
) -> Gradients:
    """dx is scattered with the kernel flipped. The flip belongs to the other way of writing
    backward, as a convolution of dy, and a symmetric kernel hides the mistake."""
    return backward(x, weight[:, :, ::-1, ::-1], dy, windows, groups)


@fault(Conv2d, "flipped")
def conv_flipped_dweight(
    x: Array, weight: Array, dy: Array, windows: Windows, groups: int
) -> Gradients:
    """dweight is that of a true convolution, but forward is a cross-correlation."""
    dx, dweight, dbias = backward(x, weight, dy, windows, groups)
    return dx, dweight[:, :, ::-1, ::-1], dbias


@fault(Conv2d, "not-accumulated", inputs=three_samples)
def conv_dweight_last_sample(
    x: Array, weight: Array, dy: Array, windows: Windows, groups: int
) -> Gradients:
    """Each sample overwrites dweight, where it should add. A batch of one hides it."""
    dx, _, dbias = backward(x, weight, dy, windows, groups)
    return dx, backward(x[-1:], weight, dy[-1:], windows, groups)[1], dbias


@fault(Conv2d, "scale", inputs=three_samples)
def conv_dbias_mean(x: Array, weight: Array, dy: Array, windows: Windows, groups: int) -> Gradients:
    """dbias is averaged over the batch, where it should be summed."""
    dx, dweight, dbias = backward(x, weight, dy, windows, groups)
    return dx, dweight, dbias / max(len(x), 1)


@fault(Conv2d, "border")
def conv_skips_last_column(
    x: Array, weight: Array, dy: Array, windows: Windows, groups: int
) -> Gradients:
    """A bounds check is off by one, so the last column of dx is never written."""
    dx, dweight, dbias = backward(x, weight, dy, windows, groups)
    dx[..., -1:] = 0
    return dx, dweight, dbias


@fault(Conv2d, "sparse")
def conv_skips_last_element(
    x: Array, weight: Array, dy: Array, windows: Windows, groups: int
) -> Gradients:
    """The count of threads is rounded down, so the very last element of dx is never written."""
    dx, dweight, dbias = backward(x, weight, dy, windows, groups)
    dx[-1:, -1:, -1:, -1:] = 0
    return dx, dweight, dbias


@fault(Conv2d, "shifted", padding=1)
def conv_crops_wrong_corner(
    x: Array, weight: Array, dy: Array, windows: Windows, groups: int
) -> Gradients:
    """dx is cut from the corner of the padded gradient, and not from its middle."""
    _, dweight, dbias = backward(x, weight, dy, windows, groups)
    return right.scatter(np, dy, weight, replace(windows, padding=(0, 0)), groups), dweight, dbias


@fault(ConvTranspose2d, stride=2)
def conv_transpose_swaps_stride_and_dilation(
    x: Array, weight: Array, bias: Array | None, dy: Array, windows: Windows, groups: int
) -> Gradients:
    """Backward is a convolution of dy, but with its stride and its dilation exchanged."""
    swapped = replace(windows, stride=windows.dilation, dilation=windows.stride)
    return right.conv_transpose_backward(np, x, weight, bias, dy, swapped, groups)


@fault(ConvTranspose2d, direction="forward", groups=2)
def conv_transpose_first_groups_bias(
    x: Array, weight: Array, bias: Array | None, windows: Windows, groups: int
) -> Array:
    """The bias is indexed within the group, so every group takes that of the first."""
    if bias is not None:
        bias = np.concatenate([bias[: len(bias) // groups]] * groups)
    return right.conv_transpose_forward(np, x, weight, bias, windows, groups)


@fault(Linear, "transposed", inputs=lambda d: [d.values(2, 3), d.values(3, 3), d.values(3)])
def linear_dweight_transposed(x: Array, weight: Array, dy: Array) -> Gradients:
    """dweight is xᵀ dy, for a weight stored as (in, out). A reshape, or a square weight, hides the
    wrong shape."""
    dx, _, dbias = linear_backward(np, x, weight, dy, True, False)
    return dx, (as_rows(x).T @ as_rows(dy)).reshape(weight.shape), dbias


@fault(Linear, "shape")
def linear_dbias_not_summed(x: Array, weight: Array, dy: Array) -> Gradients:
    """The bias was broadcast over the batch, but its gradient is not summed over it."""
    return *linear_backward(np, x, weight, dy, True, True)[:2], dy
