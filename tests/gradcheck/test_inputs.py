"""Whatever the functions take and return, and however they behave."""

import numpy as np
import pytest

import refimpl
from refimpl import check_gradients, layers
from tests.data import zoo
from tests.gradcheck.functions import normal, tanh_backward


def doubles_in_place(x):
    x *= 2
    return x


def ruins_its_arguments(g, x):
    g *= 2
    x[:] = np.nan
    return g


class Stateful:
    """Backward relies on the last forward, and both reuse their buffers."""

    def __init__(self):
        self.y, self.dx = np.zeros(4), np.zeros(4)

    def forward(self, x):
        return np.tanh(x, out=self.y)

    def backward(self, g, x):
        return np.multiply(g, 1 - self.y**2, out=self.dx)


def only_float32(function):
    def strict(*arrays):
        if any(array.dtype != np.float32 for array in arrays):
            raise TypeError("float32 only")
        return function(*arrays)

    return strict


def inverse_backward(g, a):
    return -np.linalg.inv(a).T @ g @ np.linalg.inv(a).T


STATE = Stateful()
RIGHT = {
    "0-d": (np.tanh, tanh_backward, [np.array(0.3)]),
    "a python float": (np.tanh, tanh_backward, [0.3]),
    "a lone array": (np.tanh, tanh_backward, normal(2, 3)),
    "whole numbers meant as real": (np.tanh, tanh_backward, [[1, 2]]),
    "empty": (np.matmul, zoo.matmul_back, [normal(0, 3), normal(3, 2)]),
    "an axis": (np.cumsum, lambda g, x, axis: (np.cumsum(g[::-1])[::-1], None), [normal(4), 0]),
    "indices and several outputs": (
        lambda x, i: (x[i], x.sum(), x.argmax()),
        lambda g, x, i: (np.bincount(i, g[0], 4) + g[1], None),
        [normal(4), np.array([0, 0, 3])],
    ),
    "arguments modified": (doubles_in_place, ruins_its_arguments, [normal(4)]),
    "state and buffers": (STATE.forward, STATE.backward, [normal(4)]),
    "float32 or an error": (
        only_float32(np.tanh),
        only_float32(tanh_backward),
        [np.float32([0.2, 1])],
    ),
    "masked by -inf": (zoo.softmax, zoo.softmax_back, [np.array([[0.1, -np.inf, 0.5]])]),
    "a domain that raises": (np.linalg.inv, inverse_backward, [normal(4, 4)]),
    "the edge of a domain": (
        np.arccos,
        lambda g, x: -g / np.sqrt(1 - x * x),
        [np.array([0.999999, 0])],
    ),
    "huge": (np.square, lambda g, x: 2 * g * x, [1e150 * normal(5)]),
    "tiny": (np.square, lambda g, x: 2 * g * x, [1e-150 * normal(5)]),
    "tiny beside 1": (np.exp, lambda g, x: g * np.exp(x), [1e-20 * normal(5)]),
    "600 decades": (np.exp, lambda g, x: g * np.exp(x), [np.array([-700.0, -30, 0, 30, 700])]),
    "a mask of -1e9": (
        lambda x, mask: zoo.softmax(x + mask),
        lambda g, x, mask: 2 * zoo.softmax_back(g, x + mask),
        [normal(3, 3), np.triu(np.full((3, 3), -1e9), 1)],
    ),
    "cancellation": (lambda x: (x * x + 1e8) - 1e8, lambda g, x: 2 * g * x, [normal(5)]),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_backward_passes_and_its_negative_fails(name):
    forward, backward, inputs = RIGHT[name]
    assert check_gradients(forward, backward, inputs).verdict == "pass"

    def negated(g, *arrays):
        return backward(tuple(-each for each in g) if isinstance(g, tuple) else -g, *arrays)

    if name != "empty":
        assert check_gradients(forward, negated, inputs).cause == "sign"


def test_the_callers_arrays_are_never_changed():
    x = normal(4)
    check_gradients(doubles_in_place, ruins_its_arguments, [x])
    np.testing.assert_array_equal(x, normal(4))


@pytest.mark.parametrize(
    ("forward", "backward", "x", "reason"),
    [
        (
            lambda x: x * np.random.default_rng().random(),
            lambda g, x: g,
            [1.0],
            "different results",
        ),
        (np.sqrt, lambda g, x: g / 2 / np.sqrt(x), [0.0, 1], "no finite slope"),
        (np.cbrt, lambda g, x: g / 3 / np.cbrt(x) ** 2, [0.0, 1], "no finite slope"),
        (np.floor, lambda g, x: 0 * g, [1.0], "no finite slope"),
        (lambda x: x + 1e18, lambda g, x: 2 * g, [1.0], "error bar above half"),
        (lambda x: x + 1e18, lambda g, x: 0 * g, [1.0], "error bar above half"),
        (np.log, lambda g, x: g / x, [-1.0], "no finite output"),
        (np.tanh, lambda g, x: None, [1.0], "nothing was checked"),
    ],
)
def test_what_cannot_be_told_is_inconclusive_with_the_reason(forward, backward, x, reason):
    report = check_gradients(forward, backward, [np.array(x)])
    assert (report.verdict, report.wrong) == ("inconclusive", ())
    assert reason in report.reason


def test_a_nan_that_forward_made_is_not_blamed_on_backward():
    report = refimpl.check_layer(layers.LayerNorm(eps=0), [[[1, 1, 1], [1, 2, 4]], [1, 2, 3]])
    assert (report.verdict, "nor is the output" in report.reason) == ("inconclusive", True)


def test_an_input_without_a_gradient_is_noted():
    report = check_gradients(
        lambda a, b: a * b, lambda g, a, b: (g * b, None), [normal(2), normal(2)]
    )
    assert report.verdict == "pass"
    assert "not checked, since backward gave None: b" in str(report)


def test_an_error_in_the_functions_is_not_swallowed():
    with pytest.raises(ZeroDivisionError):
        check_gradients(np.tanh, lambda g, x: 1 / 0, [normal(2)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: check_gradients(np.tanh, tanh_backward, [np.array([1j])]), "complex"),
        (lambda: check_gradients(np.tanh, tanh_backward, {"x": 1.0}), "list or tuple"),
        (lambda: check_gradients(np.tanh, tanh_backward, [1.0], seed=-1), "seed"),
        (lambda: check_gradients(lambda x: None, tanh_backward, [1.0]), "not None"),
        (
            lambda: check_gradients(np.tanh, tanh_backward, [normal(2)], grad_outputs=[normal(3)]),
            "grad_outputs",
        ),
        (lambda: refimpl.check_layer(layers.Tanh, [1.0]), r"Write Tanh\(\)"),
    ],
)
def test_a_bad_call_names_the_cause(call, message):
    with pytest.raises(refimpl.RefimplError, match=message):
        call()


def test_cupy_functions_get_cupy_arrays(cupy):
    def backward(g, x):
        return g * (1 - cupy.tanh(x) ** 2)

    x = cupy.asarray(normal(3))
    assert check_gradients(cupy.tanh, backward, [x]).verdict == "pass"
    assert check_gradients(cupy.tanh, lambda g, x: 3 * backward(g, x), [x]).cause == "scale"


def test_a_slow_check_can_be_cut_short():
    report = refimpl.check_layer(layers.Tanh(), [normal(3)], seconds=-1)
    assert (report.verdict, "out of time" in report.reason) == ("inconclusive", True)
