"""Pooling on the GPU: the launches of kernels.cu."""

from pathlib import Path
from types import ModuleType

from refimpl.core import Array, Pair
from refimpl.core.running.cuda import Kernels

from ..launching import axes, like
from ..windows import Windows

launch = Kernels(Path(__file__).with_name("kernels.cu")).launch


def max_pool_forward(xp: ModuleType, x: Array, windows: Windows, start: Pair) -> tuple[Array, ...]:
    y = like(xp, x, (*x.shape[:2], *windows.count))
    max_index = xp.empty(y.shape, "int64")
    launch("max_pool_forward", y.size, x=x, y=y, max_index=max_index, **axes(windows, start))
    return y, max_index


def max_pool_backward(
    xp: ModuleType,
    x: Array,
    y: Array,
    max_index: Array,
    dy: Array,
    windows: Windows,
    start: Pair,
    ties: str,
) -> Array:
    dx = like(xp, x)
    shared = {"max_index": max_index, "dy": dy, "dx": dx, **axes(windows, start)}
    if ties == "first":
        launch("max_pool_backward", dx.size, **shared)
    else:
        launch("max_pool_ties_backward", dx.size, x=x, y=y, split=ties == "split", **shared)
    return dx


def avg_pool_forward(
    xp: ModuleType, x: Array, windows: Windows, start: Pair, count_include_pad: bool
) -> Array:
    y, sizes = like(xp, x, (*x.shape[:2], *windows.count)), axes(windows, start)
    launch("avg_pool_forward", y.size, x=x, y=y, **sizes, count_include_pad=count_include_pad)
    return y


def avg_pool_backward(
    xp: ModuleType, dy: Array, windows: Windows, start: Pair, count_include_pad: bool
) -> Array:
    sizes = axes(windows, start)
    dx = like(xp, dy, (*dy.shape[:2], *(axis.length for axis in sizes.values())))
    launch("avg_pool_backward", dx.size, dy=dy, dx=dx, **sizes, count_include_pad=count_include_pad)
    return dx
