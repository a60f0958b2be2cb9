import numpy as np
import pytest
from numpy.testing import assert_allclose

import refimpl
from refimpl import layers as L
from refimpl.core import Slot


def test_a_slot_has_its_name_in_a_file_in_the_loops_and_in_words():
    named = {slot.name: (slot.label, slot.title) for slot in L.Concat.example().slots}
    assert named == {
        "input.0": ("xs[0]", "input xs[0]"),
        "input.1": ("xs[1]", "input xs[1]"),
        "output.0": ("y", "output y"),
        "grad_output.0": ("dy", "upstream gradient of y"),
        "grad_input.0": ("dxs[0]", "gradient of xs[0]"),
        "grad_input.1": ("dxs[1]", "gradient of xs[1]"),
    }
    assert L.BatchNorm.example().slots.find("saved.running_var").label == "new_running_var"


@pytest.mark.parametrize("name", ["input", "input.-1", "input.01", "inputs.0", "saved.0", "dx"])
def test_only_the_names_of_a_case_file_are_parsed(name):
    assert Slot.parse(name) is None
    assert Slot.parse("grad_input.1") == L.Linear.example().slots.find("dweight")


def as_layer(forward, backward, names):
    """Plain functions of positional arrays, whose names are known only at run time."""
    members = {
        "inputs": names,
        "forward_vectorized": lambda **given: forward(*map(given.get, names)),
        "backward_vectorized": lambda dy, **given: backward(dy, *map(given.get, names)),
    }
    return type("Wrapped", (refimpl.Layer,), members)()


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (2, "fail")])
def test_a_function_that_takes_all_the_names_wraps_plain_functions(factor, verdict):
    layer = as_layer(np.multiply, lambda dy, a, b: (dy * b, factor * dy * a), ("left", "right"))
    assert refimpl.check_layer(layer, [[1.0, 2], [3.0, 5]]).verdict == verdict


class Scaled(refimpl.Layer):
    """It asks for no need_ flag, and takes None for the gradient of an absent weight."""

    inputs = (refimpl.Input("x", "cells"), refimpl.Input("weight", "cells", optional=True))

    def forward_loops(x, weight, y):
        for i in range(len(x)):
            y[i] = x[i] if weight is None else x[i] * weight[i]

    def backward_loops(x, weight, dy, dx, dweight):
        for i in range(len(x)):
            dx[i] = dy[i] if weight is None else dy[i] * weight[i]
            if dweight is not None:
                dweight[i] = dy[i] * x[i]


@pytest.mark.parametrize("backend", ["loops", "numba"])
def test_the_loops_get_none_for_the_gradient_of_an_absent_weight(backend):
    x, dy = np.array([2.0, 3]), np.array([1.0, 10])
    dx, dweight = Scaled().forward(x, None, backend=backend).backward(dy)
    assert (dx.tolist(), dweight) == ([1, 10], None)
    dx, dweight = Scaled().forward(x, x, backend=backend).backward(dy, propagate_down=(False, True))
    assert (dx, dweight.tolist()) == (None, [2, 30])


def test_such_loops_are_traced_too():
    case = refimpl.Case(Scaled(), (np.array([2.0, 3]),), (np.array([1.0, 10]),))
    assert_allclose(refimpl.explain(case, "dx", 1).value, 10)


def count_up(dweight):
    for i in range(len(dweight)):
        dweight[i] += 1


def through_a_helper(dy, dx, dweight):
    dx[:] = dy
    count_up(dweight)


TYPED = {}
exec(
    "def measures(dy, dx, dweight): dx[:] = dy + len(dweight)\n"
    "def tests(dy, dx, dweight): dx[:] = dy if dweight is None else 0",
    TYPED,
)


@pytest.mark.parametrize("loops", [through_a_helper, TYPED["measures"], TYPED["tests"]])
def test_only_loops_that_test_for_none_are_given_it(loops):
    layer = type("Other", (Scaled,), {"backward_loops": loops})()
    assert layer.forward([2.0]).backward([7.0])[0].tolist() == [7]
