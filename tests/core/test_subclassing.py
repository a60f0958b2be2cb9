"""A user's own layer works wherever a built-in one does, and a slip in it gets a clear error."""

import dataclasses
import math

import numpy as np
import pytest

import refimpl

pytestmark = pytest.mark.filterwarnings("ignore::refimpl.FallbackWarning")


def curve(value, sharpness):
    return math.log(1 + math.exp(sharpness * value))


class OnlyLoops(refimpl.Layer):
    sharpness: float = 2.0

    def forward_loops(self, x, y):
        for i in np.ndindex(x.shape):
            y[i] = curve(x[i], self.sharpness)

    def backward_loops(self, x, dy, dx):
        for i in np.ndindex(x.shape):
            dx[i] = dy[i] * self.sharpness / (1 + math.exp(-self.sharpness * x[i]))


@dataclasses.dataclass(frozen=True)
class OnlyNumpy(refimpl.Layer):
    sharpness: float = 2.0
    saves = ("power",)

    def forward_vectorized(self, x):
        power = np.exp(self.sharpness * x)
        return np.log1p(power), power

    def backward_vectorized(self, power, dy):
        return dy * self.sharpness * power / (1 + power)


class Outer(refimpl.Layer):
    """Two inputs, a new shape, and loops that pay no heed to propagate_down."""

    inputs = ("a", "b")

    def plan(self, a, b):
        return refimpl.Plan({"y": (len(a), len(b))})

    def forward_loops(self, a, b, y):
        for i, j in np.ndindex(y.shape):
            y[i, j] = a[i] * b[j]

    def backward_loops(self, a, b, dy, da, db):
        for i, j in np.ndindex(dy.shape):
            da[i] += dy[i, j] * b[j]
            db[j] += dy[i, j] * a[i]


@pytest.mark.parametrize("cls", [OnlyLoops, OnlyNumpy])
def test_one_version_serves_every_backend(cls, backend):
    x = np.float32([[-1, 0, 2]])
    run = cls(3).forward(x, backend=backend)
    (dx,) = run.backward(np.ones((1, 3)))
    assert run.output.dtype == dx.dtype == np.float32
    np.testing.assert_allclose(run.output, np.logaddexp(0, 3 * x), rtol=1e-6)
    np.testing.assert_allclose(dx, 3 / (1 + np.exp(-3 * x)), rtol=1e-6)
    assert run.backend == (
        "numpy" if cls is OnlyNumpy else "numba" if backend == "numba" else "loops"
    )


@pytest.mark.parametrize("cls", [OnlyLoops, OnlyNumpy])
def test_it_has_an_example_a_check_and_checked_options(cls):
    case = cls.example()
    assert refimpl.check_layer(case.layer, case.inputs).verdict == "pass"
    with pytest.raises(refimpl.OptionError, match="sharpness must be a number"):
        cls("sharp")


def test_propagate_down_needs_no_help_from_the_layer():
    da, db = (
        Outer().forward([1, 2], [3, 4, 5]).backward(np.ones((2, 3)), propagate_down=(False, True))
    )
    assert da is None
    np.testing.assert_array_equal(db, [3, 3, 3])


def run_both(**members):
    cls = type("Mine", (refimpl.Layer,), members)
    cls.example()
    return cls().forward(np.ones(2)).backward(np.ones(2))


def rebinds_its_output(x, y):
    y = x * x  # noqa: F841


def adds_to_a_copy(x, y):
    y = y + x


def planning(result):
    return {"forward_vectorized": identity, "plan": lambda x: result}


def identity(x):
    return x


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({}, "neither forward_loops nor forward_vectorized"),
        ({"forward_vectorized": identity}, "neither backward_loops nor"),
        ({"forward": identity}, "forward is not a pass"),
        ({"foward_loops": identity}, "foward_loops is not a pass"),
        ({"forward_loops": rebinds_its_output}, r"assigns to y.*y\[i\] ="),
        ({"forward_loops": adds_to_a_copy}, "assigns to y"),
        ({"inputs": "a, b"}, "'a, b' is not one name"),
        ({"inputs": ("x", "y")}, "'y' has two meanings"),
        ({"__annotations__": {"x": int}}, "'x' has two meanings"),
        (planning({"y": (2,)}), "plan must return refimpl.Plan"),
        (planning(refimpl.Plan((2,))), "plan must return refimpl.Plan"),
        (planning(refimpl.Plan({"out": (2,)})), "a shape for 'out', but the results are y"),
        (planning(refimpl.Plan({"y": 2})), "a tuple of whole numbers"),
        (planning(refimpl.Plan({"y": (1.5,)})), "a tuple of whole numbers"),
        ({"draw_inputs": lambda self: None}, "draw_inputs must return a list"),
        ({"draw_inputs": lambda self, draw: []}, "come from the layer's draw_inputs"),
        ({"forward_numpy": identity}, "Define forward_loops, forward_vectorized"),
        (
            {"forward_vectorized": lambda data: data},
            "asks for 'data', but the names on offer are x",
        ),
        ({"forward_vectorized": lambda x: None}, "returned None for y"),
        ({"forward_vectorized": lambda x: (x, x)}, "must return y, but returned 2 values"),
        ({"forward_loops": identity}, "must ask for a zeroed array to fill: y"),
        ({"forward_loops": lambda x, y: 2 * x}, "returned a new value"),
        (
            {"forward_vectorized": identity, "backward_vectorized": lambda dy: dy[:1]},
            r"dx must have shape \(2,\)",
        ),
    ],
)
def test_a_slip_in_the_definition_is_explained(members, message):
    with pytest.raises(refimpl.RefimplError, match=f"^Mine: .*{message}"):
        run_both(**members)


def test_the_example_follows_the_kinds_and_axes_of_the_inputs():
    class Pick(refimpl.Layer):
        inputs = (
            refimpl.Input("x", "samples, classes, rows, columns"),
            refimpl.Input("labels", "samples", kind="index"),
            refimpl.Input("keep", "samples", kind="mask"),
        )

        def plan(self):
            pass

        def forward_vectorized(self, x, labels, keep):
            return x[np.arange(len(x)), labels] * keep[:, None, None]

    assert [array.dtype.kind for array in Pick.example().inputs] == ["f", "i", "b"]
    with pytest.raises(refimpl.RefimplError, match="no kind of input 'int'"):
        refimpl.Input("labels", kind="int")


def test_loops_may_take_a_view_of_what_they_fill():
    def forward_loops(x, y):
        y = y.reshape(-1)
        y[0] = x.sum()

    layer = type("Mine", (refimpl.Layer,), {"forward_loops": forward_loops})()
    assert layer.forward([[1, 2]]).output.tolist() == [[3, 0]]


def test_a_layer_cannot_write_to_its_inputs():
    with pytest.raises(ValueError, match="read-only"):
        run_both(forward_vectorized=lambda x: np.negative(x, out=x))


@pytest.mark.xdist_group("numba")
def test_numba_checks_bounds():
    class Overrun(refimpl.Layer):
        def forward_loops(x, y):
            y[len(y)] = x[0]

    with pytest.raises(IndexError):
        Overrun().forward([1.0], backend="numba")


@pytest.mark.xdist_group("numba")
def test_loops_that_numba_cannot_compile_say_so():
    class Fancy(refimpl.Layer):
        def forward_loops(x, y):
            y[0] = len(dataclasses.MISSING)

    with pytest.raises(refimpl.BackendError, match="Fancy: numba cannot compile forward_loops"):
        Fancy().forward([1.0], backend="numba")
