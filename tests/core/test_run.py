import ml_dtypes
import numpy as np
import pytest

import refimpl
from refimpl import layers
from tests.support import strict_cupy


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ("f4", "f4", "f4"), ("f4", "f8", "f8"), ("f2", "f4", "f4"), ("f2", "f2", "f2"),
        ("f2", ml_dtypes.bfloat16, "f4"), ("u1", "f4", "f8"), ("u1", "u1", "f8"),
        (bool, bool, "f8"),
    ],
)  # fmt: skip
def test_mixed_precisions_give_the_widest(a, b, result):
    run = layers.Mul().forward(np.ones(2, a), np.ones(2, b))
    assert {array.dtype for array in (run.output, *run.backward([1, 2]))} == {np.dtype(result)}


def test_pixels_do_not_wrap_round():
    assert layers.Add().forward(np.uint8([200]), np.uint8([100])).output == 300


def test_one_result_for_each_input_passed():
    x, weight = np.ones((1, 2)), np.ones((1, 2))
    assert len(layers.Linear().forward(x, weight).backward([[1]])) == 2
    assert layers.Linear().forward(x, weight, None).backward([[1]])[2] is None


def test_none_stands_for_an_upstream_gradient_of_zeros():
    case = layers.LSTM.example()
    run, (dh, dh_last, dc_last) = case.layer.forward(*case.inputs), case.grad_outputs
    expected = run.backward(dh, 0 * dh_last, 0 * dc_last)
    np.testing.assert_array_equal(run.backward(dh, None, None)[0], expected[0])


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ([], {}, "one upstream gradient for each output"),
        ([np.ones(3)], {}, r"dy must have shape \(2,\), like the output, but has shape \(3,\)"),
        ([np.ones(2)], {"propagate_down": (True,)}, r"2 booleans, one for each input \(a, b\)"),
        ([np.ones(2)], {"propagate_down": True}, "2 booleans"),
        ([np.ones(2)], {"propagate_down": ("a", "b")}, "2 booleans"),
    ],
)
def test_a_bad_call_of_backward_names_the_cause(arguments, keywords, message):
    with pytest.raises(refimpl.InputError, match=f"^Add: .*{message}"):
        layers.Add().forward([1, 2], [3, 4]).backward(*arguments, **keywords)


@pytest.mark.parametrize("cls", [layers.Conv2d, layers.ConvTranspose2d, layers.Linear])
def test_propagate_down_skips_the_matrix_products(cls):
    case = cls.example()
    with strict_cupy.installed():
        run = case.layer.forward(*case.inputs, backend="cupy")
        for flags, products in [((1, 1, 1), 2), ((0, 1, 1), 1), ((1, 0, 0), 1), ((0, 0, 1), 0)]:
            strict_cupy.calls.clear()
            run.backward(*case.grad_outputs, propagate_down=flags)
            assert strict_cupy.calls.count("matmul") == products
