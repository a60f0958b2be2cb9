"""Convolutions: options, shapes, formulas and examples."""

import math
from typing import Any

from refimpl.core import (
    Array,
    Draw,
    Input,
    InputError,
    Layer,
    OptionError,
    Pair,
    Plan,
    Shape,
    Size,
    option,
    pair,
)

from ..family import BuiltIn
from ..windows import Windows, fit

STRIDES = (1, 2, 3, (2, 1), (1, 3))
PADDINGS = (0, 1, 2, (1, 0), (0, 2))
DILATIONS = (1, 2, (1, 2), (3, 1))
GROUPS = (1, 2, 3)
IMAGES = Input("x", "samples, input channels, rows, columns")
STEPS = ("stride", "padding", "dilation")


def steps_of(layer: Layer) -> dict[str, Any]:
    return {name: pair(getattr(layer, name)) for name in STEPS}


def sliding(y: Shape, channels: int, windows: Windows, **views: Shape) -> Plan:
    """The same windows for both versions: whole, and as plain pairs for the loops."""
    constants = {"windows": windows} | {name: getattr(windows, name) for name in STEPS}
    area = math.prod(windows.kernel)
    columns = y[0] * channels * area * math.prod(windows.count)
    return Plan({"y": y}, constants, views, window=area, cuts={"x": [0], "y": [0]}, scratch=columns)


def kernel_of(weight: Array) -> Pair:
    if 0 in weight.shape[2:]:
        raise InputError(f"weight has an empty kernel (shape {weight.shape}).")
    return weight.shape[2], weight.shape[3]


def check_divides(groups: int, count: int, what: str, array: Array) -> None:
    if count % groups:
        raise InputError(
            f"groups is {groups}, which does not divide the {count} {what} (shape {array.shape})."
        )


class Conv2d(BuiltIn, prefix="conv"):
    """Slides a bank of filters over an image.

    The kernel is not flipped, and padding is real zeros. `weight` has the shape
    (filters, channels / groups, kernel rows, kernel columns).
    """

    stride: Size = option("the step between windows", default=1, least=1, samples=STRIDES)
    padding: Size = option("zeros around the image", default=0, least=0, samples=PADDINGS)
    dilation: Size = option("the step between kernel cells", default=1, least=1, samples=DILATIONS)
    groups: int = option("separate sets of channels", default=1, least=1, samples=GROUPS)

    inputs = (
        IMAGES,
        Input("weight", "filters, channels of a group, kernel rows, kernel columns"),
        Input("bias", "filters", optional=True),
    )
    forward_formulas = (
        r"y_{n,f,i,j} = \text{bias}_f + \sum_{c,u,v} x_{n,c,r,q} \; \text{weight}_{f,c,u,v}",
        r"(r, q) = (i, j) \cdot \text{stride} - \text{padding} + (u, v) \cdot \text{dilation}",
    )
    backward_formulas = (
        r"dx_{n,c,r,q} = \sum_{f,u,v} dy_{n,f,i,j} \; \text{weight}_{f,c,u,v}",
        r"\text{dweight}_{f,c,u,v} = \sum_{n,i,j} dy_{n,f,i,j} \; x_{n,c,r,q}",
        r"\text{dbias}_f = \sum_{n,i,j} dy_{n,f,i,j}",
    )

    usual_cases = (  # options; then the kernel, and a group's channels and filters
        ({"padding": 1}, (3, 3)),
        ({"padding": 1, "stride": 2}, (3, 3)),
        ({}, (3, 3)),
        ({}, (1, 1)),
        ({"stride": 2}, (1, 1)),
        ({"padding": 2}, (5, 5)),
        ({"padding": 3, "stride": 2}, (7, 7)),
        ({"padding": 2, "dilation": 2}, (3, 3)),
        ({"padding": 1, "groups": 4}, (3, 3, 1, 1)),
    )

    def plan(self, x: Array, weight: Array) -> Plan:
        check_divides(self.groups, x.shape[1], "channels of x", x)
        check_divides(self.groups, len(weight), "filters of weight", weight)
        if weight.shape[1] * self.groups != x.shape[1]:
            each = f" in each of {self.groups} groups" * (self.groups > 1)
            raise InputError(
                f"weight has {weight.shape[1]} input channels{each} (shape {weight.shape}), "
                f"but x has {x.shape[1]} (shape {x.shape})."
            )
        windows = fit(x.shape[2:], kernel=kernel_of(weight), **steps_of(self))
        return sliding((len(x), len(weight), *windows.count), x.shape[1], windows)

    def draw_inputs(self, draw: Draw) -> list[Array]:
        kernel = draw.size(3, 1, 3), draw.size(3, 1, 3)
        size = (
            draw.extent(5, least=max(dilation * (k - 1) + 1 - 2 * padding, 1))
            for k, dilation, padding in zip(
                kernel, pair(self.dilation), pair(self.padding), strict=True
            )
        )
        channels, filters = draw.size(2, 1, 3), self.groups * draw.size(2, 1, 3)
        return [
            draw.data(draw.batch(1), self.groups * channels, *size),
            draw.values(filters, channels, *kernel),
            draw.optional(draw.values(filters)),
        ]


class ConvTranspose2d(BuiltIn, prefix="conv_transpose"):
    """Convolution backwards: each pixel stamps a scaled kernel on a larger image.

    `weight` has the shape (channels, filters / groups, kernel rows, kernel columns). A bias of
    shape (filters,) is shared by all pixels; one of shape (filters, rows, columns) is not.
    """

    stride: Size = option(
        "the step between stamps", default=1, least=1, samples=(2, 1, *STRIDES[2:])
    )
    padding: Size = option("trimmed from each edge", default=0, least=0, samples=PADDINGS)
    output_padding: Size = option(
        "added below and to the right", default=0, least=0, samples=(0, 1, (1, 0), (0, 2))
    )
    dilation: Size = option("the step between kernel cells", default=1, least=1, samples=DILATIONS)
    groups: int = option("separate sets of channels", default=1, least=1, samples=GROUPS)

    inputs = (
        IMAGES,
        Input("weight", "input channels, filters of a group, kernel rows, kernel columns"),
        Input("bias", optional=True),
    )
    forward_formulas = (
        r"y_{n,f,r,q} = \text{bias}_f + \sum_{c,u,v} x_{n,c,i,j} \; \text{weight}_{c,f,u,v}",
        Conv2d.forward_formulas[1],
    )
    backward_formulas = (
        r"dx_{n,c,i,j} = \sum_{f,u,v} dy_{n,f,r,q} \; \text{weight}_{c,f,u,v}",
        r"\text{dweight}_{c,f,u,v} = \sum_{n,i,j} dy_{n,f,r,q} \; x_{n,c,i,j}",
        r"\text{dbias}_f = \sum_{n,r,q} dy_{n,f,r,q}",
    )

    usual_cases = (  # options, and the kernel
        ({"stride": 2, "padding": 1}, (4, 4)),
        ({"stride": 2}, (2, 2)),
        ({"stride": 2, "padding": 1, "output_padding": 1}, (3, 3)),
        ({"stride": 1, "padding": 1}, (3, 3)),
    )

    def check_options(self) -> None:
        sizes = map(pair, (self.output_padding, self.stride, self.dilation))
        if any(extra >= max(steps) for extra, *steps in zip(*sizes, strict=True)):
            raise OptionError(
                f"output_padding is {self.output_padding}, but must be less than "
                f"stride ({self.stride}) or dilation ({self.dilation})."
            )

    def output_size(self, size: Pair, kernel: Pair) -> Pair:
        """The rows and columns of y, for those of x and of the kernel."""
        stride, padding, dilation = map(pair, (self.stride, self.padding, self.dilation))
        rows, columns = (
            (size[a] - 1) * stride[a] + dilation[a] * (kernel[a] - 1) + 1 - 2 * padding[a] + extra
            for a, extra in enumerate(pair(self.output_padding))
        )
        return rows, columns

    def plan(self, x: Array, weight: Array, bias: Array | None) -> Plan:
        check_divides(self.groups, x.shape[1], "channels of x", x)
        if 0 in x.shape[2:]:
            raise InputError(f"x has no pixels (shape {x.shape}).")
        kernel, filters = kernel_of(weight), weight.shape[1] * self.groups
        size = self.output_size(x.shape[2:], kernel)
        if min(size) < 1:
            raise InputError(
                f"padding {self.padding} trims away the whole output: x (shape {x.shape}) "
                f"and the kernel {kernel} would leave {size[0]} rows and {size[1]} columns."
            )
        if bias is not None and bias.shape not in ((filters,), (filters, *size)):
            raise InputError(
                f"bias must have shape {(filters,)} to be shared, or {(filters, *size)} to be "
                f"unshared, but has shape {bias.shape}."
            )
        windows = Windows(size, x.shape[2:], kernel, **steps_of(self))
        unshared = bias is not None and bias.ndim == 3
        view = (filters, *size) if unshared else (filters, 1, 1)
        return sliding((len(x), filters, *size), filters, windows, bias=view)

    def draw_inputs(self, draw: Draw) -> list[Array]:
        kernel = draw.size(3, 1, 3), draw.size(3, 1, 3)
        size = (
            draw.extent(3, least=1 + max(-((smallest - 1) // stride), 0))
            for smallest, stride in zip(
                self.output_size((1, 1), kernel), pair(self.stride), strict=True
            )
        )
        channels, filters = self.groups * draw.size(1, 1, 3), draw.size(2, 1, 3)
        x = draw.data(draw.batch(1), channels, *size)
        unshared = draw.choice((), self.output_size(x.shape[2:], kernel))
        bias = draw.values(self.groups * filters, *unshared)
        return [x, draw.values(channels, filters, *kernel), draw.optional(bias)]
