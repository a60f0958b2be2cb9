"""Losses on the GPU: the launches of kernels.cu."""

from pathlib import Path
from types import ModuleType

from refimpl.core import Array, Gradients
from refimpl.core.running.cuda import Kernels

from ..axes import around
from ..launching import channel_sums, channel_total, like, line_team

launch = Kernels(Path(__file__).with_name("kernels.cu")).launch


def cross_entropy_forward(
    xp: ModuleType, logits: Array, labels: Array, ignore_index: int, divisor: int, reduce: bool
) -> tuple[Array, Array]:
    _, classes, positions = view = around(logits.shape, 1)
    terms, probabilities = like(xp, logits, labels.shape), like(xp, logits)
    launch(
        "cross_entropy_forward",
        labels.size,
        line_team(view),
        logits=logits,
        labels=labels,
        terms=terms,
        probabilities=probabilities,
        classes=classes,
        positions=positions,
        ignore_index=ignore_index,
        divisor=divisor,
    )
    y = channel_total(xp, (1, 1, terms.size), terms).reshape(()) if reduce else terms
    return y, probabilities


def cross_entropy_backward(
    xp: ModuleType,
    labels: Array,
    probabilities: Array,
    dy: Array,
    ignore_index: int,
    divisor: int,
    reduce: bool,
) -> Gradients:
    _, classes, positions = view = around(probabilities.shape, 1)
    dlogits = like(xp, probabilities)
    launch(
        "cross_entropy_backward",
        labels.size,
        line_team(view),
        labels=labels,
        probabilities=probabilities,
        dy=dy,
        dlogits=dlogits,
        classes=classes,
        positions=positions,
        ignore_index=ignore_index,
        divisor=divisor,
        reduce=reduce,
    )
    return dlogits, None


def heatmap_forward(xp: ModuleType, prediction: Array, target: Array) -> tuple[Array, Array]:
    error = like(xp, prediction)
    launch("heatmap_forward", error.size, prediction=prediction, target=target, error=error)
    _, squares = channel_sums(xp, (1, 1, error.size), error, error, 1 / max(error.size, 1))
    return squares.astype(error.dtype).reshape(()), error


def heatmap_backward(
    xp: ModuleType, error: Array, dy: Array, need_dprediction: bool, need_dtarget: bool
) -> Gradients:
    dprediction = like(xp, error) if need_dprediction else None
    dtarget = like(xp, error) if need_dtarget else None
    launch(
        "heatmap_backward",
        error.size,
        error=error,
        dy=dy,
        dprediction=dprediction,
        dtarget=dtarget,
        share=1 / max(error.size, 1),
    )
    return dprediction, dtarget
