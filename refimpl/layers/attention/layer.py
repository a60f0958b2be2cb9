"""Attention: options, shapes, formulas and the example."""

import math

from refimpl.core import Array, Draw, Input, InputError, Plan, option

from ..axes import broadcast, broadcasting, draw_broadcastable, stacked
from ..family import BuiltIn
from .conventions import CONVENTIONS, amend_attention


class Attention(BuiltIn):
    """Gives each query a blend of the values, weighted by how well their keys match it.

    Leading axes, such as samples and heads, broadcast. In the mask, True means attend. The causal
    rule is aligned top-left, and a key must pass both it and the mask. A query with nothing to
    attend to gives 0.
    """

    causal: bool = option("query i sees only keys 0 to i", default=False)
    scale: float | None = option(
        "multiplies the scores; none for 1 / √features", default=None, samples=(None, 1.0, 0.3)
    )

    inputs = (
        Input("q", "..., queries, features"),
        Input("k", "..., keys, features"),
        Input("v", "..., keys, value features"),
        Input("mask", kind="mask", optional=True),
    )
    saves = ("weights",)
    forward_formulas = (
        r"S = \text{scale} \cdot q \, k^\top, \quad -\infty \text{ where masked}",
        r"W = \operatorname{softmax} S, \quad y = W v",
    )
    backward_formulas = (
        r"dv = W^\top dy, \quad dW = dy \; v^\top",
        r"dS_{ij} = W_{ij} \left(dW_{ij} - \sum_l W_{il} \, dW_{il}\right)",
        r"dq = \text{scale} \cdot dS \; k, \quad dk = \text{scale} \cdot dS^\top q",
    )

    conventions = CONVENTIONS
    amend_truth = amend_attention

    def plan(self, q: Array, k: Array, v: Array, mask: Array | None) -> Plan:
        batch = broadcast(2, q=q.shape, k=k.shape, v=v.shape)
        pairs = (*batch, q.shape[-2], k.shape[-2])
        given = () if mask is None else mask.shape
        masked = (1,) * (len(pairs) - len(given)) + given
        if len(masked) > len(pairs) or any(
            n not in (1, full) for n, full in zip(masked, pairs, strict=True)
        ):
            raise InputError(
                f"mask must broadcast to {pairs} (..., queries, keys), but has shape {given}."
            )
        operands = {"q": q.shape, "k": k.shape, "v": v.shape, "mask": masked}
        results = {"y": (*pairs[:-1], v.shape[-1]), "weights": pairs}
        scale = 1 / math.sqrt(max(q.shape[-1], 1)) if self.scale is None else self.scale
        return Plan(
            results,
            {"scale": scale, "pairs": pairs}
            | broadcasting(batch, **{name: shape[:-2] for name, shape in operands.items()}),
            views={name: stacked(shape) for name, shape in (operands | results).items()},
            cuts=dict.fromkeys(operands | results, range(-len(pairs), -2)),
        )

    def draw_inputs(self, draw: Draw) -> list[Array]:
        batch = draw.shape()[:2]
        q = draw.data(*batch, draw.batch(3), draw.extent(2))
        shared, keys = draw_broadcastable(draw, batch), draw.size(4, 0, 5)
        k, v = draw.values(*shared, keys, q.shape[-1]), draw.values(*shared, keys, draw.extent(3))
        mask = draw.mask(draw_broadcastable(draw, (*q.shape[:-1], keys)), 0.75)
        return [q, k, v, draw.optional(mask)]
