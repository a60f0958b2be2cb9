"""Convolution and pooling. Where ONNX pads the two sides unequally, a Pad node goes first."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from refimpl import layers

from ...errors import UnsupportedError
from ..translation import Translation
from .table import translates

AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
ON_IMAGES: dict[str, Any] = {
    "kernel_shape": lambda shape: len(shape) == 2,
    "auto_pad": AUTO_PADS.__contains__,
}


@dataclass(frozen=True)
class Axis:
    """The windows along the rows, or along the columns."""

    length: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def count(self, ceil_mode: bool) -> int:
        room = self.length + self.before + self.after - self.span
        count = 1 + (-(-room // self.stride) if ceil_mode else room // self.stride)
        return count - (ceil_mode and (count - 1) * self.stride >= self.length + self.before)

    def needed(self, ceil_mode: bool) -> tuple[int, int]:
        """The padding that makes every window whole."""
        reach = (self.count(ceil_mode) - 1) * self.stride + self.span
        return self.before, max(reach - self.length - self.before, 0)

    def counted(self, ceil_mode: bool, with_padding: bool) -> Any:
        """For each window, how many of its cells an average counts."""
        starts = np.arange(self.count(ceil_mode)) * self.stride - self.before
        cells = starts[:, None] + np.arange(self.kernel) * self.dilation
        low, high = (-self.before, self.length + self.after) if with_padding else (0, self.length)
        return ((low <= cells) & (cells < high)).sum(axis=1)


def halves(total: int, auto_pad: str) -> tuple[int, int]:
    less, more = total // 2, total - total // 2
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def axes_of(
    t: Translation, x: str, kernel: Any, strides: Any, dilations: Any, pads: Any, auto_pad: str
) -> list[Axis]:
    if len(t.shape(x)) != 4:
        raise UnsupportedError(f"it is on 2-D images only, but its input has shape {t.shape(x)}.")
    if auto_pad != "NOTSET" and any(pads or ()):
        raise ValueError("it has both auto_pad and pads")
    pads, axes = pads or [0] * 4, []
    if min(pads) < 0:
        raise ValueError(f"its pads are {pads}")
    for length, size, stride, dilation, *pair in zip(
        t.shape(x)[2:], kernel, strides or (1, 1), dilations or (1, 1), pads[:2], pads[2:],
        strict=True,
    ):  # fmt: skip
        if auto_pad.startswith("SAME"):
            reach = (length - 1) // stride * stride + dilation * (size - 1) + 1
            pair = list(halves(max(reach - length, 0), auto_pad))
        axes.append(Axis(length, size, stride, dilation, *pair))
    return axes


def pairs(axes: list[Axis], *names: str) -> dict[str, Any]:
    """Layer options, each a (rows, columns) pair, or one number if they are the same."""
    fields = {"kernel_size": "kernel", "padding": "before"}
    found = {name: tuple(getattr(a, fields.get(name, name)) for a in axes) for name in names}
    return {name: pair[0] if pair[0] == pair[1] else pair for name, pair in found.items()}


def even(axes: list[Axis]) -> bool:
    return all(axis.before == axis.after for axis in axes)


def kernel_of(t: Translation, weight: str, kernel_shape: list[int] | None) -> Any:
    kernel = t.shape(weight)[2:]
    if kernel_shape is not None and tuple(kernel_shape) != kernel:
        raise ValueError(f"kernel_shape is {kernel_shape}")
    return kernel


@translates("Conv", **ON_IMAGES)
def conv(
    t: Translation, x: str, weight: str, bias: str | None = None, *, group: int = 1,
    kernel_shape: Any = None, strides: Any = None, dilations: Any = None, pads: Any = None,
    auto_pad: str = "NOTSET",
) -> str:  # fmt: skip
    axes = axes_of(t, x, kernel_of(t, weight, kernel_shape), strides, dilations, pads, auto_pad)
    options = pairs(axes, "stride", "dilation", "padding")
    if not even(axes):
        x, options["padding"] = t.pad(x, [(axis.before, axis.after) for axis in axes]), 0
    return t.add(layers.Conv2d(groups=group, **options), x, weight, bias)


@translates("ConvTranspose", **ON_IMAGES)
def conv_transpose(
    t: Translation, x: str, weight: str, bias: str | None = None, *, group: int = 1,
    kernel_shape: Any = None, strides: Any = None, dilations: Any = None, pads: Any = None,
    auto_pad: str = "NOTSET", output_padding: Any = (0, 0), output_shape: Any = None,
) -> str:  # fmt: skip
    axes = axes_of(t, x, kernel_of(t, weight, kernel_shape), strides, dilations, pads, "NOTSET")
    trims = []
    for i, (axis, extra) in enumerate(zip(axes, output_padding, strict=True)):
        before, after = axis.before, axis.after
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[i - 2] if output_shape else axis.length * axis.stride
            total = (axis.length - 1) * axis.stride + axis.span + extra - wanted
            if (total < 0 and auto_pad != "NOTSET") or (total > 0 and total % 2 and t.opset < 11):
                raise UnsupportedError("frameworks disagree on how its output is padded.")
            before, after = halves(total, auto_pad) if total > 0 else (0, total)
        trims.append((before, after - extra))

    options = pairs(axes, "stride", "dilation") | {"groups": group}
    extras = tuple(before - after for before, after in trims)
    if all(0 <= extra < axis.stride for extra, axis in zip(extras, axes, strict=True)):
        padding = trims[0][0], trims[1][0]
        layer = layers.ConvTranspose2d(padding=padding, output_padding=extras, **options)
        return t.add(layer, x, weight, bias)
    whole = t.add(layers.ConvTranspose2d(**options), x, weight)
    y = t.pad(whole, [(-before, -after) for before, after in trims])
    return t.add(layers.Add(), y, t.reshape(bias, (-1, 1, 1))) if bias else y


def rounds_up(axes: list[Axis], ceil_mode: int, auto_pad: str) -> bool:
    if ceil_mode and auto_pad != "NOTSET" and any(a.count(True) != a.count(False) for a in axes):
        raise UnsupportedError(f"frameworks disagree on its size, with ceil_mode and {auto_pad}.")
    return bool(ceil_mode)


def as_our_pooling(axes: list[Axis]) -> bool:
    return even(axes) and all(axis.before < axis.kernel for axis in axes)


@translates("MaxPool", **ON_IMAGES)
def max_pool(
    t: Translation, x: str, *, kernel_shape: Any, strides: Any = None, dilations: Any = None,
    pads: Any = None, auto_pad: str = "NOTSET", ceil_mode: int = 0, storage_order: int = 0,
) -> str:  # fmt: skip
    axes = axes_of(t, x, kernel_shape, strides, dilations, pads, auto_pad)
    ceil = rounds_up(axes, ceil_mode, auto_pad)
    options = pairs(axes, "kernel_size", "stride", "dilation")
    if as_our_pooling(axes):
        return t.add(layers.MaxPool2d(ceil_mode=ceil, **options, **pairs(axes, "padding")), x)
    padded = t.pad(x, [axis.needed(ceil) for axis in axes], -math.inf)
    return t.add(layers.MaxPool2d(**options), padded)


@translates("AveragePool", **ON_IMAGES)
def average_pool(
    t: Translation, x: str, *, kernel_shape: Any, strides: Any = None, dilations: Any = None,
    pads: Any = None, auto_pad: str = "NOTSET", ceil_mode: int = 0, count_include_pad: int = 0,
) -> str:  # fmt: skip
    axes = axes_of(t, x, kernel_shape, strides, dilations, pads, auto_pad)
    ceil, with_padding = rounds_up(axes, ceil_mode, auto_pad), bool(count_include_pad)
    if as_our_pooling(axes) and all(axis.dilation == 1 for axis in axes):
        options = pairs(axes, "kernel_size", "stride", "padding")
        return t.add(layers.AvgPool2d(ceil_mode=ceil, count_include_pad=with_padding, **options), x)
    # Otherwise: sum each window by a convolution with ones, and divide by its own count.
    channels = t.shape(x)[1]
    t.afford([channels, *kernel_shape])
    t.afford([max(axis.count(ceil), axis.kernel) for axis in axes])
    ones = t.constant(np.ones((channels, 1, *kernel_shape)), x)
    summing = layers.Conv2d(groups=channels, **pairs(axes, "stride", "dilation"))
    sums = t.add(summing, t.pad(x, [axis.needed(ceil) for axis in axes]), ones)
    return t.scale(sums, 1 / np.outer(*(axis.counted(ceil, with_padding) for axis in axes)))


@translates("GlobalAveragePool")
def global_average_pool(t: Translation, x: str) -> str:
    axes = tuple(range(2, len(t.shape(x))))
    return t.add(layers.GlobalAvgPool2d() if len(axes) == 2 else layers.Mean(axes, True), x)


@translates("GlobalMaxPool")
def global_max_pool(t: Translation, x: str) -> str:
    return max_pool(t, x, kernel_shape=t.shape(x)[2:])
