import numpy as np
import refimpl


class Swish(refimpl.Layer):
    """x times a soft gate."""

    beta: float = 1.0

    def forward_vectorized(self, x):
        return x / (1 + np.exp(-self.beta * x))

    def backward_vectorized(self, x, y, dy):
        gate = 1 / (1 + np.exp(-self.beta * x))
        return dy * (gate + self.beta * y * (1 - gate))


assert refimpl.check_layer(Swish(beta=2), [np.linspace(-3, 3, 7)]).verdict == "pass"

class Outer(refimpl.Layer):
    """Every product of an element of a with one of b."""

    inputs = (refimpl.Input("a", "rows"), refimpl.Input("b", "columns"))
    forward_formulas = (r"y_{ij} = a_i \, b_j",)

    def plan(self, a, b):
        return refimpl.Plan({"y": (len(a), len(b))})

    def draw_inputs(self, draw):
        return [draw.values(draw.extent(3)), draw.values(draw.extent(4))]

    def forward_loops(self, a, b, y):
        for i, j in np.ndindex(y.shape):
            y[i, j] = a[i] * b[j]

    def backward_loops(self, a, b, dy, da, db):
        for i, j in np.ndindex(dy.shape):
            da[i] += dy[i, j] * b[j]
            db[j] += dy[i, j] * a[i]


case = Outer.example()
assert refimpl.check_layer(case.layer, case.inputs, backend="loops").verdict == "pass"
