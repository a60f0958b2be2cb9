"""Activations: options, shapes, formulas and examples."""

from typing import Literal

from refimpl.core import Array, Draw, Input, InputError, Layer, Plan, option
from refimpl.core.definition.plan import expect_shape, resolve_axis

from ..axes import around
from . import gpu, loops, vectorized
from .conventions import RELU, amend_gelu, amend_relu


def elementwise(x: Array, **constants: object) -> Plan:
    views = dict.fromkeys(("x", "keep", "y"), (x.size,))
    return Plan({"y": x.shape}, constants, views, elementwise="gain" not in constants)


class Activation(Layer):
    """A layer that treats each element alone."""

    def plan(self, x: Array) -> Plan:
        return elementwise(x)

    def draw_inputs(self, draw: Draw) -> list[Array]:
        return [draw.data(*draw.shape(3, 4))]


class Tanh(Activation):
    """Squashes each number into (−1, 1).

    Backward needs only the output. Far from zero the slope vanishes, and so does the gradient.
    """

    forward_formulas = (r"y = \tanh x",)
    backward_formulas = (r"dx = dy \, (1 - y^2)",)

    forward_loops = loops.tanh_forward
    backward_loops = loops.tanh_backward
    forward_vectorized = vectorized.tanh_forward
    backward_vectorized = vectorized.tanh_backward
    forward_gpu = gpu.tanh_forward
    backward_gpu = gpu.tanh_backward


class Sigmoid(Activation):
    """Squashes each number into (0, 1)."""

    forward_formulas = (r"y = \frac{1}{1 + e^{-x}}",)
    backward_formulas = (r"dx = dy \; y \, (1 - y)",)

    forward_loops = loops.sigmoid_forward
    backward_loops = loops.sigmoid_backward
    forward_vectorized = vectorized.sigmoid_forward
    backward_vectorized = vectorized.sigmoid_backward
    forward_gpu = gpu.sigmoid_forward
    backward_gpu = gpu.sigmoid_backward


class ReLU(Activation):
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

    forward_loops = loops.relu_forward
    backward_loops = loops.relu_backward
    forward_vectorized = vectorized.relu_forward
    backward_vectorized = vectorized.relu_backward
    forward_gpu = gpu.relu_forward
    backward_gpu = gpu.relu_backward

    conventions = RELU
    amend_truth = amend_relu


class GELU(Activation):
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

    forward_loops = loops.gelu_forward
    backward_loops = loops.gelu_backward
    forward_vectorized = vectorized.gelu_forward
    backward_vectorized = vectorized.gelu_backward
    forward_gpu = gpu.gelu_forward
    backward_gpu = gpu.gelu_backward

    amend_truth = amend_gelu

    def plan(self, x: Array) -> Plan:
        return elementwise(x, by_tanh=self.approximate == "tanh")


class Softmax(Layer):
    """Turns scores into probabilities that sum to 1 along an axis.

    A line of scores that holds +inf or NaN, or only −inf, gives NaN.
    """

    axis: int = option("the axis of the classes", default=-1, samples=(-1, 0, 1, -2))

    forward_formulas = (r"y_c = \frac{e^{x_c - \max x}}{\sum_k e^{x_k - \max x}}",)
    backward_formulas = (r"dx_c = y_c \left(dy_c - \sum_k y_k \, dy_k\right)",)

    forward_loops = loops.softmax_forward
    backward_loops = loops.softmax_backward
    forward_vectorized = vectorized.softmax_forward
    backward_vectorized = vectorized.softmax_backward
    forward_gpu = gpu.softmax_forward
    backward_gpu = gpu.softmax_backward

    def plan(self, x: Array) -> Plan:
        view = around(x.shape, resolve_axis("axis", self.axis, x.shape))
        return Plan({"y": x.shape}, views={"x": view, "y": view})

    def draw_inputs(self, draw: Draw) -> list[Array]:
        return [draw.data(*draw.shape(3, 4, least=draw.axes_for(self.axis)))]


class Dropout(Layer):
    """Zeroes the elements that a mask drops, and scales up the rest to keep the mean.

    The mask is an input, so that the layer is a plain function and can be checked.
    Outside training it is ignored, and may be left off.
    """

    p: float = option("the share dropped", default=0.5, least=0, most=1, samples=(0.5, 0.2, 0, 1))
    training: bool = option("if false, x passes unchanged", default=True)

    inputs = (
        "x",
        Input(
            "keep",
            kind="mask",
            optional=True,
            dropped=lambda self: self.p if self.training else None,
        ),
    )
    forward_formulas = (r"y = \frac{\text{keep} \cdot x}{1 - p}",)
    backward_formulas = (r"dx = \frac{\text{keep} \cdot dy}{1 - p}",)

    forward_loops = loops.dropout_forward
    backward_loops = loops.dropout_backward
    forward_vectorized = vectorized.dropout_forward
    backward_vectorized = vectorized.dropout_backward

    def plan(self, x: Array, keep: Array | None) -> Plan:
        expect_shape("keep", keep, x.shape, "like x")
        if not self.training:
            return elementwise(x, keep=None, gain=1.0)
        if keep is None:
            raise InputError(
                "in training it needs the mask keep, such as rng.random(x.shape) >= p."
            )
        return elementwise(x, gain=1 / (1 - self.p) if self.p < 1 else 0.0)

    def draw_inputs(self, draw: Draw) -> list[Array]:
        x = draw.data(*draw.shape(3, 4))
        return [x, draw.mask(x.shape, 1 - self.p)]
