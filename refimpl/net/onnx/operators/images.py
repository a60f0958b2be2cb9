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
WINDOWS: dict[str, Any] = {  # the attributes that these operators share
    "kernel_shape": lambda shape: len(shape) == 2,
    "auto_pad": AUTO_PADS.__contains__,
    **dict.fromkeys(("strides", "dilations", "pads")),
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


def axes_of(t: Translation, x: str, how: dict[str, Any], weight: str | None = None) -> list[Axis]:
    """`how` has the operator's attributes."""
    kernel = t.shape(weight)[2:] if weight else how["kernel_shape"]
    if tuple(how.get("kernel_shape", kernel)) != tuple(kernel):
        raise ValueError(f"kernel_shape is {how['kernel_shape']}")
    if len(t.shape(x)) != 4:
        raise UnsupportedError(f"it is on 2-D images only, but its input has shape {t.shape(x)}.")
    pads, auto_pad, axes = how.get("pads") or [0] * 4, how.get("auto_pad", "NOTSET"), []
    if auto_pad != "NOTSET" and any(pads):
        raise ValueError("it has both auto_pad and pads")
    if min(pads) < 0:
        raise ValueError(f"its pads are {pads}")
    strides, dilations = (how.get(name) or (1, 1) for name in ("strides", "dilations"))
    sizes = zip(t.shape(x)[2:], kernel, strides, dilations, pads[:2], pads[2:], strict=True)
    for length, size, stride, dilation, *pair in sizes:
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


@translates("Conv", **WINDOWS)
def conv(t: Translation, x: str, weight: str, bias: Any = None, group: int = 1, **how: Any) -> str:
    axes = axes_of(t, x, how, weight)
    options = pairs(axes, "stride", "dilation", "padding")
    if not even(axes):
        x, options["padding"] = t.pad(x, [(axis.before, axis.after) for axis in axes]), 0
    return t.add(layers.Conv2d(groups=group, **options), x, weight, bias)


@translates("ConvTranspose", group=None, output_padding=None, output_shape=None, **WINDOWS)
def conv_transpose(t: Translation, x: str, weight: str, bias: Any = None, **how: Any) -> str:
    auto_pad, output_shape = how.pop("auto_pad", "NOTSET"), how.get("output_shape")
    axes, trims = axes_of(t, x, how, weight), []
    for i, (axis, extra) in enumerate(zip(axes, how.get("output_padding", (0, 0)), strict=True)):
        before, after = axis.before, axis.after
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[i - 2] if output_shape else axis.length * axis.stride
            total = (axis.length - 1) * axis.stride + axis.span + extra - wanted
            if (total < 0 and auto_pad != "NOTSET") or (total > 0 and total % 2 and t.opset < 11):
                raise UnsupportedError("frameworks disagree on how its output is padded.")
            before, after = halves(total, auto_pad) if total > 0 else (0, total)
        trims.append((before, after - extra))

    options = pairs(axes, "stride", "dilation") | {"groups": how.get("group", 1)}
    extras = tuple(before - after for before, after in trims)
    if all(0 <= extra < axis.stride for extra, axis in zip(extras, axes, strict=True)):
        padding = trims[0][0], trims[1][0]
        layer = layers.ConvTranspose2d(padding=padding, output_padding=extras, **options)
        return t.add(layer, x, weight, bias)
    whole = t.add(layers.ConvTranspose2d(**options), x, weight)
    y = t.pad(whole, [(-before, -after) for before, after in trims])
    return t.add(layers.Add(), y, t.reshape(bias, (-1, 1, 1))) if bias else y


def rounds_up(axes: list[Axis], how: dict[str, Any]) -> bool:
    ceil_mode, auto_pad = how.get("ceil_mode"), how.get("auto_pad", "NOTSET")
    if ceil_mode and auto_pad != "NOTSET" and any(a.count(True) != a.count(False) for a in axes):
        raise UnsupportedError(f"frameworks disagree on its size, with ceil_mode and {auto_pad}.")
    return bool(ceil_mode)


def as_our_pooling(axes: list[Axis]) -> bool:
    return even(axes) and all(axis.before < axis.kernel for axis in axes)


@translates("MaxPool", ceil_mode=None, storage_order=None, **WINDOWS)
def max_pool(t: Translation, x: str, **how: Any) -> str:
    axes = axes_of(t, x, how)
    ceil = rounds_up(axes, how)
    options = pairs(axes, "kernel_size", "stride", "dilation")
    if as_our_pooling(axes):
        return t.add(layers.MaxPool2d(ceil_mode=ceil, **options, **pairs(axes, "padding")), x)
    padded = t.pad(x, [axis.needed(ceil) for axis in axes], -math.inf)
    return t.add(layers.MaxPool2d(**options), padded)


@translates("AveragePool", ceil_mode=None, **WINDOWS)
def average_pool(t: Translation, x: str, *, count_include_pad: int = 0, **how: Any) -> str:
    axes, kernel_shape = axes_of(t, x, how), how["kernel_shape"]
    ceil, with_padding = rounds_up(axes, how), bool(count_include_pad)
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
