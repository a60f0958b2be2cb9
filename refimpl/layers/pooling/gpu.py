"""Pooling on the GPU: the launches of kernels.cu."""

from pathlib import Path
from types import ModuleType

from refimpl.core import Array
from refimpl.core.running.cuda import Kernels

from ..launching import axes, like
from ..windows import Windows

launch = Kernels(Path(__file__).with_name("kernels.cu")).launch


def max_pool_forward(xp: ModuleType, x: Array, windows: Windows) -> tuple[Array, Array]:
    y = like(xp, x, (*x.shape[:2], *windows.count))
    max_index = xp.empty(y.shape, "int64")
    launch("max_pool_forward", y.size, x=x, y=y, max_index=max_index, **axes(windows))
    return y, max_index


def max_pool_backward(
    xp: ModuleType, x: Array, y: Array, max_index: Array, dy: Array, windows: Windows, ties: str
) -> Array:
    dx = like(xp, x)
    if ties == "first":
        launch("max_pool_backward", dx.size, max_index=max_index, dy=dy, dx=dx, **axes(windows))
    else:
        launch(
            "max_pool_ties_backward", dx.size,
            x=x, y=y, max_index=max_index, dy=dy, dx=dx, **axes(windows), split=ties == "split",
        )  # fmt: skip
    return dx


def avg_pool_forward(xp: ModuleType, x: Array, windows: Windows, count_include_pad: bool) -> Array:
    y = like(xp, x, (*x.shape[:2], *windows.count))
    launch(
        "avg_pool_forward", y.size, x=x, y=y, **axes(windows), count_include_pad=count_include_pad
    )
    return y


def avg_pool_backward(
    xp: ModuleType, dy: Array, windows: Windows, count_include_pad: bool
) -> Array:
    dx = like(xp, dy, (*dy.shape[:2], *windows.image))
    launch(
        "avg_pool_backward", dx.size,
        dy=dy, dx=dx, **axes(windows), count_include_pad=count_include_pad,
    )  # fmt: skip
    return dx
