"""Activations: options, shapes, formulas and examples."""

from typing import Literal

from refimpl.core import Array, Draw, Input, InputError, Plan, option
from refimpl.core.definition.plan import expect_shape, resolve_axis

from ..axes import around
from ..elementwise import Elementwise, cell_by_cell
from ..family import BuiltIn
from .conventions import RELU, amend_gelu, amend_relu


class Tanh(Elementwise):
    """Squashes each number into (−1, 1).

    Backward needs only the output. Far from zero the slope vanishes, and so does the gradient.
    """

    forward_formulas = (r"y = \tanh x",)
    backward_formulas = (r"dx = dy \, (1 - y^2)",)


class Sigmoid(Elementwise):
    """Squashes each number into (0, 1)."""

    forward_formulas = (r"y = \frac{1}{1 + e^{-x}}",)
    backward_formulas = (r"dx = dy \; y \, (1 - y)",)


class ReLU(Elementwise):
    """Keeps positive numbers, and scales or zeroes the rest.

    At exactly 0 the slope is `negative_slope`. With no slope, ReLU(−inf) is 0.
    """

    negative_slope: float = option(
        "the slope left of zero", default=0.0, samples=(0.0, 0.1, -0.5, 1.5)
    )

    forward_formulas = (
        r"y = \begin{cases} x & x > 0 \\ \text{negative\_slope} \cdot x & x \le 0 \end{cases}",
    )
    backward_formulas = (
        r"dx = \begin{cases} dy & x > 0 \\ \text{negative\_slope} \cdot dy & x \le 0 \end{cases}",
    )

    conventions = RELU
    amend_truth = amend_relu


class GELU(Elementwise):
    """A smooth ReLU: x times the chance that a standard normal number lies below x.

    At ±inf it gives its limits: 0 with slope 0, and inf with slope 1.
    """

    approximate: Literal["none", "tanh"] = option("how to compute Φ", default="none")

    forward_formulas = (
        r"y = x \, \Phi(x)",
        r"\Phi(x) = \tfrac12 \left(1 + \operatorname{erf} \tfrac{x}{\sqrt 2}\right)"
        r" \approx \tfrac12 \left(1 + \tanh"
        r" \left(\sqrt{2 / \pi} \, (x + 0.044715 x^3)\right)\right)",
    )
    backward_formulas = (r"dx = dy \, \left(\Phi(x) + x \, \Phi'(x)\right)",)

    amend_truth = amend_gelu

    def plan(self, x: Array) -> Plan:
        return cell_by_cell(x, by_tanh=self.approximate == "tanh")


class Softmax(BuiltIn):
    """Turns scores into probabilities that sum to 1 along an axis.

    A line of scores that holds +inf or NaN, or only −inf, gives NaN.
    """

    axis: int = option("the axis of the classes", default=-1, samples=(-1, 0, 1, -2))

    forward_formulas = (r"y_c = \frac{e^{x_c - \max x}}{\sum_k e^{x_k - \max x}}",)
    backward_formulas = (r"dx_c = y_c \left(dy_c - \sum_k y_k \, dy_k\right)",)

    def plan(self, x: Array) -> Plan:
        axis = resolve_axis("axis", self.axis, x.shape)
        view, others = around(x.shape, axis), [a for a in range(x.ndim) if a != axis]
        return Plan({"y": x.shape}, views={"x": view, "y": view}, cuts={"x": others, "y": others})

    def draw_inputs(self, draw: Draw) -> list[Array]:
        return [draw.data(*draw.shape(3, 4, least=draw.axes_for(self.axis)))]


class Dropout(BuiltIn):
    """Zeroes the elements that a mask drops, and scales up the rest to keep the mean.

    The mask is an input, so that the layer is a plain function and can be checked.
    Outside training it is ignored, and may be left off.
    """

    p: float = option("the share dropped", default=0.5, least=0, most=1, samples=(0.5, 0.2, 0, 1))
    training: bool = option("if false, x passes unchanged", default=True)

    inputs = ("x", Input("keep", kind="mask", optional=True))
    forward_formulas = (r"y = \frac{\text{keep} \cdot x}{1 - p}",)
    backward_formulas = (r"dx = \frac{\text{keep} \cdot dy}{1 - p}",)

    def plan(self, x: Array, keep: Array | None) -> Plan:
        expect_shape("keep", keep, x.shape, "like x")
        if not self.training:
            return cell_by_cell(x, "keep", keep=None, gain=1.0)
        if keep is None:
            raise InputError(
                "in training it needs the mask keep, such as rng.random(x.shape) >= p."
            )
        return cell_by_cell(x, "keep", gain=1 / (1 - self.p) if self.p < 1 else 0.0)

    def share_dropped(self) -> float | None:
        return self.p if self.training else None

    def draw_inputs(self, draw: Draw) -> list[Array]:
        x = draw.data(*draw.shape(3, 4))
        return [x, draw.mask(x.shape, 1 - self.p)]
