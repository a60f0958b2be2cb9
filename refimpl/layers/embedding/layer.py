"""Embedding: shapes, formulas and the example."""

from refimpl.core import Array, Draw, Input, Plan
from refimpl.core.arrays import refuse_where

from ..family import BuiltIn


class Embedding(BuiltIn):
    """Looks up one row of a table for each index. A negative index is an error."""

    inputs = (Input("indices", kind="index"), Input("weight", "rows, features"))
    forward_formulas = (r"y_{n,d} = \text{weight}_{\text{indices}_n, \, d}",)
    backward_formulas = (r"\text{dweight}_{r,d} = \sum_{n \,:\, \text{indices}_n = r} dy_{n,d}",)

    def plan(self, indices: Array, weight: Array) -> Plan:
        rows, features = weight.shape
        expected = f"in the range 0 to {rows - 1}, since weight has {rows} rows"
        refuse_where((indices < 0) | (indices >= rows), indices, "indices", expected)
        return Plan(
            {"y": (*indices.shape, features)},
            views={"indices": (indices.size,), "y": (indices.size, features)},
        )

    def draw_inputs(self, draw: Draw) -> list[Array]:
        weight = draw.values(draw.extent(4), draw.extent(3))
        return [draw.indices(draw.shape(5), len(weight)), weight]
