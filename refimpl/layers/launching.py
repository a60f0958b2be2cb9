"""What the gpu.py of several families share: the structs of the headers, and long sums."""

from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

from refimpl.core import Array, Shape
from refimpl.core.running.cuda import BLOCK, Kernels, team_for

from .windows import Windows

launch = Kernels(Path(__file__).with_name("sums.cu")).launch

STEPS = 32  # the values of a slice that each thread takes: few enough to stay in the cache
ENOUGH_THREADS = 2**20  # to fill a large GPU a few times over


@dataclass(frozen=True)
class Axis:
    """As in windows.cuh."""

    length: int
    count: int
    kernel: int
    stride: int
    padding: int
    dilation: int
    start: int
    span: int


def axes(windows: Windows, start: Shape = (0, 0)) -> dict[str, Axis]:
    """The arguments `down` and `across` of a kernel. The windows leave out `start` pixels."""
    w, image = windows, [n + skipped for n, skipped in zip(windows.image, start, strict=True)]
    pairs = image, w.count, w.kernel, w.stride, w.padding, w.dilation, start, w.spans
    down, across = (Axis(*numbers) for numbers in zip(*pairs, strict=True))
    return {"down": down, "across": across}


def line_team(view: Shape) -> int:
    """The threads that share a line along the middle axis of (samples, length, positions).

    Threads side by side should read cells side by side. With many positions, those are the cells
    of different lines, and a line is one thread's.
    """
    _, length, positions = view
    return 1 if positions >= 16 else team_for(length)


@dataclass(frozen=True)
class Slices:
    """As in slices.cuh."""

    channels: int
    positions: int
    values: int
    span: int

    @classmethod
    def of(cls, view: Shape, steps: int = 0) -> "Slices":
        samples, channels, positions = view
        whole = cls(channels, positions, samples * positions, span=0)
        return replace(whole, span=whole.team * max(steps, STEPS))

    @property
    def team(self) -> int:
        """With few positions and many channels, a slice is one thread's, as in `line_team`."""
        return 1 if self.positions < 16 <= self.channels else min(team_for(self.values), BLOCK)

    @property
    def shape(self) -> Shape:
        """Of an array with one number for each slice."""
        return -(-self.values // self.span), self.channels


def channel_sums(
    xp: ModuleType, view: Shape, a: Array, b: Array | None = None, scale: float = 1.0
) -> Array:
    """For each channel of (samples, channels, positions), the float64 sums of a and a · b."""
    # Each value is read once, so slices may be longer, and leave fewer partial sums to add.
    slices = Slices.of(view, steps=a.size // ENOUGH_THREADS)
    partial = xp.empty((2, *slices.shape), "float64")
    sums, products = partial
    launch(
        "slice_sums",
        sums.size,
        slices.team,
        a=a,
        b=b,
        sums=sums,
        products=products,
        slices=slices,
        scale=scale,
    )
    return partial.sum(axis=1)


def channel_total(xp: ModuleType, view: Shape, a: Array) -> Array:
    return channel_sums(xp, view, a)[0].astype(a.dtype)


def like(xp: ModuleType, array: Array, shape: Shape | None = None) -> Array:
    """An array for a kernel to fill. Unlike `empty_like`'s, it is row-major whatever `array` is."""
    return xp.empty(array.shape if shape is None else shape, array.dtype)
