"""Loops as people really write them, which is not always by our rules."""

import math
from math import exp

import numpy as np
import pytest
from scipy import special

import refimpl
from refimpl.conformance.truth.tolerance import expect
from refimpl.core.usercode import load_layers
from refimpl.tracing import Trace
from tests.support.cases import results, with_reals

HALF = 0.5


def gate(x):
    return 1 / (1 + exp(-x))


class Swish(refimpl.Layer):
    beta: float = 1.5

    def forward_loops(self, x, y):
        for i in np.ndindex(x.shape):
            y[i] = x[i] * gate(self.beta * x[i])

    def backward_loops(self, x, y, dy, dx):
        for i in np.ndindex(x.shape):
            opening = gate(self.beta * x[i])
            dx[i] = dy[i] * (opening + self.beta * y[i] * (1 - opening))


class ByMethod(refimpl.Layer):
    def squash(self, value):
        softened = math.log1p(math.exp(value))
        return HALF * softened

    def forward_loops(self, x, y):
        for i, row in enumerate(x):
            for j, value in enumerate(row):
                y[i][j] = self.squash(float(value))


class BySuper(Swish):
    def forward_loops(self, x, y):
        super().forward_loops(x, y)
        y *= 2


class ByNumPy(refimpl.Layer):
    def forward_loops(self, x, y):
        for i, j in np.ndindex(x.shape):
            y[i, j] = (
                np.float64(2) * np.tanh(x[i, j]) + special.erf(x[i, j]) + np.maximum(x[i, j], 0)
            )


class ByRows(refimpl.Layer):
    def forward_loops(self, x, y):
        for i in range(len(x)):
            powers = np.exp(x[i] - x[i].max())
            y[i] = powers / np.sum(powers)

    def backward_loops(self, y, dy, dx):
        for i in range(len(y)):
            dx[i, :] += y[i] * (dy[i] - np.dot(y[i], dy[i]))


class ByBuiltins(refimpl.Layer):
    def forward_loops(self, x, y):
        import math

        flat, scratch = y.reshape(-1), np.zeros_like(x)
        for i, j in np.ndindex(x.shape):
            scratch[i, j] = max(abs(x[i, j]), 1) * (x[i, j] > 0)
            total = sum(x[i, k] ** 2 for k in range(x.shape[1]))
            flat[i * x.shape[1] + j] = scratch[i, j] + math.sqrt(total) + math.fsum(x[i])


class ByWhere(refimpl.Layer):
    def forward_loops(self, x, y):
        for i in np.ndindex(x.shape):
            y[i] = np.where(x[i] > 0, x[i], np.clip(x[i], -1, 0) * 2.0 ** x[i])


class ByNewton(refimpl.Layer):
    def forward_loops(self, x, y):
        for i in np.ndindex(x.shape):
            square, root = 1 + x[i] ** 2, 1.0
            while abs(root * root - square) > 1e-12:
                root = (root + square / root) / 2
            match len(i):
                case math.inf:
                    pass
                case _:
                    y[i] = root


class Mixed(refimpl.Layer):
    def forward_vectorized(self, x):
        return np.exp(x)

    def backward_loops(self, y, dy, dx):
        for i in np.ndindex(y.shape):
            dx[i] = y[i] * dy[i]


def with_closure(factor):
    class Scaled(refimpl.Layer):
        def forward_loops(self, x, y):
            def scaled(value):
                return factor * math.sin(value)

            for i in np.ndindex(x.shape):
                y[i] = scaled(x[i])

    return Scaled


def without_source():
    scope = {"refimpl": refimpl, "np": np, "math": math, "__name__": "prompt"}
    text = """class Typed(refimpl.Layer):
    def forward_loops(self, x, y):
        for i in np.ndindex(x.shape):
            grown = math.exp(x[i])
            y[i] = grown - 1"""
    exec(text, scope)
    return scope["Typed"]


STYLES = [Swish, ByMethod, BySuper, ByNumPy, ByRows, ByBuiltins, ByWhere, ByNewton, Mixed]
STYLES += [with_closure(3.0), without_source()]


def computed(case):
    run = case.layer.forward(*case.inputs, backend="loops")
    found = {"output.0": run.output}
    if run.backward_backend:
        found["grad_input.0"] = run.backward(*case.grad_outputs)[0]
    return found


@pytest.mark.parametrize("style", STYLES)
def test_each_cell_is_traced_back_to_its_own_input(style):
    case = style.example()
    trace = Trace(case)
    for name, array in computed(case).items():
        if trace.slots[name].direction in trace.passes:
            given = "input.0" if name == "output.0" else "grad_output.0"
            for index in np.ndindex(array.shape):
                cell = trace.explain(name, index)
                assert cell.value == pytest.approx(array[index], 1e-14)
                assert (given, index) in cell.reads
                assert {file for file, _ in cell.lines} <= {__file__, "<string>"}


@pytest.mark.parametrize("style", STYLES)
def test_each_has_a_tolerance_that_is_met_and_is_tight(style):
    case = with_reals(style.example(), lambda a: a.astype(np.float32))
    expected = {slot.name: each for slot, each in expect(case, "float32").items()}
    for name, array in computed(case).items():
        assert (abs(array - expected[name].value) <= expected[name].allowed).all()
        assert expected[name].allowed.max() < 1e-4 * abs(array).max()


@pytest.mark.parametrize(
    ("style", "name", "formula"),
    [
        (Swish, "dx", "opening = 1 / (1 + exp(-beta · x[0, 0]))"),
        (ByMethod, "y", "y[0, 0] = HALF · softened"),
        (ByNumPy, "y", "2 · tanh(x[0, 0]) + erf(x[0, 0]) + maximum(x[0, 0], 0)"),
        (ByBuiltins, "y", "total = x[0, 0]²"),
        (without_source(), "y", "y[0, 0] = exp(x[0, 0]) - 1"),
    ],
)
def test_the_text_uses_the_students_names(style, name, formula):
    assert formula in refimpl.explain(style.example(), name, (0, 0)).text


def test_what_is_traced_is_the_code_that_was_loaded_and_not_a_later_edit(tmp_path):
    path = tmp_path / "edited.py"
    text = """import refimpl
class Sum(refimpl.Layer):
    def forward_loops(self, x, y):
        y[0, 0] = x[0, 0] + x[0, 1]
"""
    path.write_text(text)
    case = load_layers(path)["Sum"].example()
    path.write_text(text.replace(" + ", "  -  "))
    assert refimpl.explain(case, "y", (0, 0)).value == case.inputs[0][0, :2].sum()


def test_an_error_in_the_loops_keeps_its_own_line():
    class Overruns(refimpl.Layer):
        def forward_loops(self, x, y):
            y[0, 0] = x[0, 9]

    case = refimpl.Case(Overruns(), (np.ones((2, 2)),))
    with pytest.raises(IndexError, match="9 is out of bounds") as caught:
        refimpl.explain(case, "y", (0, 0))
    assert "y[0, 0] = x[0, 9]" in [str(entry.statement).strip() for entry in caught.traceback]


def test_loops_that_cannot_be_traced_are_not_called_wrong():
    class Odd(refimpl.Layer):
        def forward_loops(self, x, y):
            y[0, 0] = x[0, 0].is_integer()

    with pytest.raises(refimpl.RefimplError, match=r"Odd: its loops run, but cannot.*is_integer"):
        refimpl.explain(Odd.example(), "y", (0, 0))


def test_tracing_leaves_the_layer_as_it_was():
    case = Swish.example()
    before = results(case, "loops")
    Trace(case), expect(case, "float32")
    np.testing.assert_equal(results(case, "loops"), before)
