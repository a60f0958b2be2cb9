"""Sequence pooling on the GPU: the launches of kernels.cu."""

from pathlib import Path
from types import ModuleType

from refimpl.core import Array, Gradients
from refimpl.core.running.cuda import Kernels, team_for

from ..launching import channel_total, like

launch = Kernels(Path(__file__).with_name("kernels.cu")).launch

ENOUGH_COLUMNS = 2**15  # to keep a GPU busy with one thread for each


def team(x: Array, y: Array) -> int:
    return 1 if y.size >= ENOUGH_COLUMNS else team_for(len(x) // max(len(y), 1))


def sequence_max_forward(
    xp: ModuleType, x: Array, bias: Array | None, bounds: Array, output_max_index: bool
) -> tuple[Array, Array]:
    y = like(xp, x, (len(bounds) - 1, x.shape[1]))
    max_index = xp.empty(y.shape, "int64")
    launch(
        "sequence_max_forward",
        y.size,
        team(x, y),
        x=x,
        bias=bias,
        bounds=xp.asarray(bounds),
        y=y,
        max_index=max_index,
        features=x.shape[1],
    )
    return max_index if output_max_index else y, max_index


def sequence_max_backward(
    xp: ModuleType,
    x: Array,
    max_index: Array,
    dy: Array,
    need_dx: bool,
    need_dbias: bool,
    bounds: Array,
) -> Gradients:
    dx = None
    if need_dx:
        dx = like(xp, x)
        launch(
            "sequence_max_backward",
            dy.size,
            team(x, dy),
            max_index=max_index,
            dy=dy,
            bounds=xp.asarray(bounds),
            dx=dx,
            features=x.shape[1],
        )
    return dx, None, channel_total(xp, (*dy.shape, 1), dy) if need_dbias else None
