"""Losses: options, shapes, formulas and examples."""

import math
from typing import Literal

import numpy as np

from refimpl.core import Array, Draw, Input, InputError, Plan, option
from refimpl.core.arrays import refuse_where
from refimpl.core.definition.plan import expect_shape

from ..axes import around
from ..family import BuiltIn
from .conventions import CROSS_ENTROPY, amend_cross_entropy, amend_euclidean, amend_heatmap


class SoftmaxCrossEntropy(BuiltIn, prefix="cross_entropy"):
    """How surprised the softmax of the logits is by the true labels.

    The mean is over the labels that are not ignored, and is 0 if all are. An ignored position
    has no effect whatever its logits hold, and its saved probabilities are 0.
    """

    ignore_index: int = option("a label that does not count", default=-100, samples=(-100, 0, 255))
    reduction: Literal["mean", "sum", "none"] = option("how to combine the terms", default="mean")

    inputs = (Input("logits", "samples, classes, ..."), Input("labels", kind="index"))
    saves = ("probabilities",)
    forward_formulas = (
        r"P_n = \operatorname{softmax}(\text{logits}_n)",
        r"y = -\frac{1}{N} \sum_n \log P_{n, \, \text{labels}_n}",
    )
    backward_formulas = (
        r"\text{dlogits}_{n,c} = \frac{dy}{N} \left(P_{n,c} - [c = \text{labels}_n]\right)",
    )

    conventions = CROSS_ENTROPY
    amend_truth = amend_cross_entropy

    def plan(self, logits: Array, labels: Array) -> Plan:
        samples, classes, positions = view = around(logits.shape, 1)
        if classes == 0:
            raise InputError(f"logits has no classes (shape {logits.shape}).")
        reason = f"one class number for each position of logits {logits.shape}"
        expect_shape("labels", labels, (samples, *logits.shape[2:]), reason)
        kept = labels != self.ignore_index
        expected = f"a class in the range 0 to {classes - 1}, or ignore_index ({self.ignore_index})"
        refuse_where(kept & ((labels < 0) | (labels >= classes)), labels, "labels", expected)
        reduce = self.reduction != "none"
        shape = () if reduce else labels.shape
        divisor = max(int(kept.sum()), 1) if self.reduction == "mean" else 1
        return Plan(
            {"y": shape, "probabilities": logits.shape},
            {"divisor": divisor, "reduce": reduce},
            views={"labels": (samples, positions), "y": (math.prod(shape),)}
            | {"logits": view, "probabilities": view},
            terms=int(kept.sum()) if self.reduction == "mean" else "summed" if reduce else None,
            cuts=dict.fromkeys(["logits", "labels", "probabilities"] + ["y"] * (not reduce), (0,)),
        )

    def draw_inputs(self, draw: Draw) -> list[Array]:
        logits = draw.values(*draw.shape(3, 4, least=2))
        labels = draw.indices((len(logits), *logits.shape[2:]), logits.shape[1])
        labels[draw.mask(labels.shape, draw.choice(0, 0.4, 1))] = self.ignore_index
        return [logits, labels]


class EuclideanLoss(BuiltIn, prefix="euclidean"):
    """Half the squared distance between two arrays, averaged over the samples alone."""

    inputs = (Input("a", "samples, ..."), Input("b", "samples, ..."))
    forward_formulas = (r"y = \frac{1}{2N} \sum_i (a_i - b_i)^2",)
    backward_formulas = (r"da = dy \, \frac{a - b}{N}", r"db = -da")

    amend_truth = amend_euclidean

    def plan(self, a: Array, b: Array) -> Plan:
        expect_shape("b", b, a.shape, "like a")
        views, cuts = (
            {"a": (a.size,), "b": (a.size,), "y": (1,)},
            dict.fromkeys("ab", range(a.ndim)),
        )
        return Plan({"y": ()}, {"samples": len(a)}, views, cuts=cuts)

    def draw_inputs(self, draw: Draw) -> list[Array]:
        a = draw.data(*draw.shape(3, 4, least=1))
        return [a, draw.values(*a.shape)]


class HeatmapLoss(BuiltIn, prefix="heatmap"):
    """The mean squared error between predicted and true heatmaps, as in pose estimation.

    Backward is the true gradient. That of Caffe's original is not: it is in the catalogue of
    faults. An empty batch gives 0.
    """

    inputs = (Input("prediction", heatmap=True), Input("target", heatmap=True))
    saves = ("error",)
    forward_formulas = (
        r"\text{error} = \text{prediction} - \text{target}",
        r"y = \frac{1}{N C H W} \sum_i \text{error}_i^2",
    )
    backward_formulas = (
        r"\text{dprediction} = dy \, \frac{2 \, \text{error}}{N C H W}",
        r"\text{dtarget} = -\text{dprediction}",
    )

    amend_truth = amend_heatmap

    def plan(self, prediction: Array, target: Array) -> Plan:
        expect_shape("target", target, prediction.shape, "like prediction")
        flat = dict.fromkeys(("prediction", "target", "error"), (prediction.size,))
        return Plan({"y": (), "error": prediction.shape}, views=flat | {"y": (1,)})

    def draw_inputs(self, draw: Draw) -> list[Array]:
        shape = draw.batch(1), draw.extent(2), draw.extent(4), draw.extent(6)

        def bumps() -> Array:
            """One bump in each plane, at a random pixel."""
            rows, columns = np.indices(shape[2:])
            row, column = (draw.indices((*shape[:2], 1, 1), n) for n in shape[2:])
            return np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 2).round(2)

        return [bumps() + (draw.values(*shape) / 20).round(2), bumps()]
