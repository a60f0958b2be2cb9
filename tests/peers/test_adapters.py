"""PyTorch and JAX functions are checked with no conversion by the user."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import refimpl

X = np.random.default_rng(0).standard_normal((3, 4))


def torch_product(bend):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, x, weight, power):
            context.save_for_backward(x, weight)
            return x.tanh() * weight * power

        @staticmethod
        def backward(ctx, g):
            x, weight = ctx.saved_tensors
            return 2 * g * weight * (1 - x.tanh() ** 2), bend(2 * g * x.tanh()), None

    return Product


def jax_product(bend):
    @jax.custom_vjp
    def product(x, weight):
        return jnp.tanh(x) * weight

    def backward(saved, g):
        x, weight = saved
        return g * weight * (1 - jnp.tanh(x) ** 2), bend(g * jnp.tanh(x))

    product.defvjp(lambda x, weight: (product(x, weight), (x, weight)), backward)
    return product


BENDS = [(lambda d: d, ""), (lambda d: -d, "sign"), (lambda d: d.T, "shape")]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("bend", "cause"), BENDS)
def test_an_autograd_function(dtype, bend, cause):
    inputs = [torch.tensor(X, dtype=dtype), torch.tensor(X[::-1].copy(), dtype=dtype), 2]
    report = refimpl.check_torch(torch_product(bend), inputs)
    assert (report.verdict, report.cause, report.wrong) == (
        ("fail", cause, (1,)) if cause else ("pass", "", ())
    )
    assert report.gradients[-1].name == "weight"


def test_requires_grad_chooses_the_inputs_and_then_none_means_zero():
    x, weight = torch.tensor(X, requires_grad=True), torch.tensor(X)
    function = torch_product(lambda d: None)
    assert refimpl.check_torch(function, [x, weight, 2]).verdict == "pass"
    assert refimpl.check_torch(function, [x, weight.requires_grad_(), 2]).wrong == (1,)
    assert x.grad is None


def test_a_function_that_takes_only_float32():
    weight = torch.ones(4, 5) / 4
    report = refimpl.check_torch(
        lambda x: (x @ weight).tanh(), [torch.tensor(X, dtype=torch.float32)]
    )
    assert (report.verdict, report.forward_precision) == ("pass", "float32")


def test_a_pair_of_tensor_functions():
    assert refimpl.check_gradients(torch.sin, lambda g, x: g * x.cos(), [torch.tensor(X)])


def test_pytorchs_own_fault_in_segment_reduce_is_found():
    def segment_max(x):
        return torch.segment_reduce(x, "max", lengths=torch.tensor([3]))

    assert (
        refimpl.check_torch(segment_max, [torch.tensor([2.0, 2, 1])]).cause
        == "nonlinear-in-upstream"
    )


@pytest.mark.parametrize(("bend", "cause"), BENDS)
def test_a_custom_vjp(bend, cause):
    report = refimpl.check_jax(jax_product(bend), [jnp.asarray(X), jnp.asarray(X[::-1])])
    assert (report.verdict, report.cause) == ("fail" if cause else "pass", cause)
    assert report.wrong == ((1,) if cause else ())
    assert jnp.ones(1).dtype == jnp.float32, "float64 was left switched on"


def test_jax_with_an_index_input_and_a_pair_of_jax_functions():
    assert refimpl.check_jax(
        lambda table, rows: table[rows], [jnp.asarray(X), jnp.array([0, 0, 2])]
    )
    assert refimpl.check_gradients(jnp.sin, lambda g, x: g * jnp.cos(x), [jnp.asarray(X)])


def seeded(make):
    torch.manual_seed(0)
    return make()


F = torch.nn.functional
STOCK = {
    "saturated cross entropy": lambda: (
        F.cross_entropy,
        [torch.tensor([[12.0, 0, 1]]), torch.tensor([0])],
    ),
    "saturated tanh": lambda: (torch.tanh, [torch.tensor([6.0])]),
    "saturated sigmoid": lambda: (torch.sigmoid, [torch.tensor([10.0, 11, 12])]),
    "nested outputs": lambda: (torch.nn.LSTM(2, 2), [torch.randn(3, 1, 2)]),
    "a list of tensors": lambda: (torch.cat, [[torch.randn(2), torch.randn(3)], 0]),
    "a dict and a None": lambda: (lambda x, p: ({"y": x**p}, None), [torch.rand(3) + 1, 1.5]),
}


@pytest.mark.parametrize("name", STOCK)
def test_pytorchs_own_functions_pass(name):
    report = refimpl.check_torch(*seeded(STOCK[name]))
    assert report.verdict == "pass", report


@pytest.mark.parametrize("seed", range(3))
def test_a_steep_curve_in_float32_is_not_taken_for_a_kink(seed):
    x = seeded(lambda: torch.randn(3, 16) + 1000)
    report = refimpl.check_torch(lambda x: F.layer_norm(x.float(), [16]), [x], seed)
    assert report.verdict != "fail", report


def test_a_modules_parameters_are_checked_and_its_state_is_untouched():
    class Forgetful(torch.nn.BatchNorm1d):
        def forward(self, x):
            return F.batch_norm(
                x, self.running_mean, self.running_var, self.weight.detach(), self.bias, True
            )

    module = Forgetful(4)
    report = refimpl.check_torch(module, [torch.tensor(X, dtype=torch.float32)])
    assert [(each.name, each.verdict) for each in report.gradients] == [
        ("x", "pass"),
        ("weight", "fail"),
        ("bias", "pass"),
    ]
    assert not module.running_mean.any()


def test_jax_parameters_in_a_pytree():
    def model(params, x):
        return {"y": jax_product(lambda d: -d)(x, params["w"])}

    report = refimpl.check_jax(model, [{"w": jnp.asarray(X)}, jnp.asarray(X[::-1])])
    assert [(each.name, each.verdict) for each in report.gradients] == [
        ("params['w']", "fail"),
        ("x", "pass"),
    ]
