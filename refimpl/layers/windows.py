"""Windows that slide along any number of axes, for convolution, pooling and the CRF."""

import itertools
import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from refimpl.core import Array, InputError, Shape


@dataclass(frozen=True)
class Windows:
    """`count` windows on an image of size `image`. Each field has a number for each axis."""

    image: Shape
    count: Shape
    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    def __post_init__(self) -> None:
        sizes = [n + 2 * pad for n, pad in zip(self.image, self.padding, strict=True)]
        if math.prod(sizes) > 2**36:
            listed = " × ".join(f"{n:,}" for n in sizes)
            raise InputError(f"with its padding, the image would be {listed} pixels.")

    @property
    def spans(self) -> Shape:
        """From the first cell of a window to its last."""
        return tuple((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilation, strict=True))

    @property
    def padded(self) -> Shape:
        """The size of the image with its padding, and with room for a window that hangs over."""
        axes = zip(self.image, self.padding, self.count, self.stride, self.spans, strict=True)
        return tuple(max(n + 2 * pad, (i - 1) * step + span) for n, pad, i, step, span in axes)

    @property
    def inside(self) -> tuple[Any, ...]:
        """Where the image lies in the padded one."""
        return ..., *(slice(pad, pad + n) for pad, n in zip(self.padding, self.image, strict=True))


def fit(image: Shape, start: Shape = (), ceil_mode: bool = False, **sizes: Shape) -> Windows:
    """As many windows as fit from `start` on. With `ceil_mode`, the last may hang over the edge."""
    start = start or (0,) * len(image)
    rest = tuple(n - skipped for n, skipped in zip(image, start, strict=True))
    windows, count = Windows(rest, (), **sizes), []
    for axis, span in enumerate(windows.spans):
        length, step, pad = rest[axis], windows.stride[axis], windows.padding[axis]
        room = length + 2 * pad - span
        n = 1 + (-(-room // step) if ceil_mode else room // step)
        if ceil_mode and (n - 1) * step >= length + pad:
            n -= 1  # a window must begin before the image ends
        if n < 1:
            unit = {1: "columns", 2: "rows"}.get(len(image) - axis, "planes")
            dilated = f" with dilation {windows.dilation[axis]}" * (windows.dilation[axis] > 1)
            skipped = f" after start {start[axis]}" * (start[axis] > 0)
            raise InputError(
                f"the kernel {windows.kernel} is larger than the input {image}: it spans {span} "
                f"{unit}{dilated}, but x has {length}{skipped}, and padding adds {2 * pad}."
            )
        count.append(n)
    return Windows(rest, tuple(count), **sizes)


def slices(windows: Windows, axis: int) -> list[slice]:
    """For each row of the kernel (axis 0) or column (axis 1): where all the windows have it."""
    firsts = [u * windows.dilation[axis] for u in range(windows.kernel[axis])]
    reach, step = windows.count[axis] * windows.stride[axis], windows.stride[axis]
    return [slice(first, first + reach, step) for first in firsts]  # first : first + reach : step


def taps(windows: Windows) -> list[tuple[Any, ...]]:
    """For each cell of the kernel, the slice of the padded image with that cell of every window."""
    along_each_axis = [slices(windows, axis) for axis in range(len(windows.kernel))]
    return [(..., *cell) for cell in itertools.product(*along_each_axis)]  # each row and column


def pad(xp: ModuleType, x: Array, windows: Windows, fill: float = 0) -> Array:
    padded = xp.full((*x.shape[:2], *windows.padded), fill, dtype=x.dtype)
    padded[windows.inside] = x
    return padded


def im2col(xp: ModuleType, x: Array, windows: Windows, fill: float = 0) -> Array:
    """cells[c, k, n, i, j] is cell k of window (i, j) on the plane x[c, n]."""
    padded = pad(xp, x, windows, fill)
    return xp.stack([padded[tap] for tap in taps(windows)], axis=1)


def col2im(xp: ModuleType, dcells: Array, windows: Windows) -> Array:
    """The backward pass of im2col: put every cell back where it came from."""
    channels, _, samples = dcells.shape[:3]
    dpadded = xp.zeros((channels, samples, *windows.padded), dtype=dcells.dtype)
    for k, tap in enumerate(taps(windows)):
        dpadded[tap] += dcells[:, k]  # overlapping windows add
    return dpadded[windows.inside]
