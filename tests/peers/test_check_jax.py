"""check_jax on right code that is odd, on complex numbers and on higher derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from refimpl import check_jax

X = jnp.asarray(np.random.default_rng(0).standard_normal((4, 3)), jnp.float32)


def scaled():
    function = jax.custom_vjp(lambda factor, x: factor * jnp.sin(x), nondiff_argnums=(0,))
    function.defvjp(lambda c, x: (c * jnp.sin(x), x), lambda c, x, dy: (c * dy * jnp.cos(x),))
    return function


@jax.jit
def counted(x):
    def step(count, row):
        return count + jnp.asarray(1), row * count

    return jax.lax.scan(step, jnp.int32(1), x)[1] + jax.lax.fori_loop(
        jnp.int32(0), 2, lambda i, c: i, 0
    )


RIGHT_IN_JAX = {
    "a static float": (jax.jit(lambda x, p: x * p if p > 1 else x, static_argnums=1), [X, 2.0]),
    "nondiff_argnums": (scaled(), [2.0, X]),
    "a key": (lambda key, x: x * jax.random.bernoulli(key, 0.5, x.shape), [jax.random.key(0), X]),
    "noise": (lambda key, x: x * jax.random.normal(key, x.shape), [jax.random.PRNGKey(0), X]),
    "dynamic_slice": (lambda x, i: jax.lax.dynamic_slice(x, (i, 0), (2, 2)), [X, jnp.int32(1)]),
    "an int32 carry": (counted, [X]),
    "stop_gradient": (jax.jit(lambda x: ((x**2).sum(), jax.lax.stop_gradient(x).mean())), [X]),
    "complex": (lambda z: (jnp.exp(z), abs(z)), [X[0] + 1j * X[1]]),
}


@pytest.mark.parametrize("name", RIGHT_IN_JAX)
def test_right_jax_code_passes(name):
    report = check_jax(*RIGHT_IN_JAX[name])
    assert report.verdict == "pass", report


def with_vjp(value, gradient, save=lambda x: x):
    function = jax.custom_vjp(value)
    function.defvjp(lambda x: (value(x), save(x)), lambda x, dy: (gradient(dy, x),))
    return function


def test_jax_has_its_own_convention_for_complex_gradients():
    z = X[0] + 1j * X[1]
    assert check_jax(with_vjp(jnp.exp, lambda dy, z: dy * jnp.exp(z)), [z], order=2)
    assert check_jax(with_vjp(jnp.exp, lambda dy, z: dy * jnp.exp(z).conj()), [z]).wrong == (0,)


def test_second_derivatives_and_forward_mode_in_jax():
    frozen = with_vjp(jnp.sin, lambda dy, x: dy * jnp.cos(x), jax.lax.stop_gradient)
    assert check_jax(frozen, [X])
    assert check_jax(frozen, [X], order=2).wrong == (0,)
    assert check_jax(frozen, [X], forward_mode=True).verdict == "inconclusive"  # it has no jvp
    assert check_jax(lambda x, p: jnp.tanh(x) * p, [X, 1.5], order=2, forward_mode=True)


def test_an_upstream_gradient_that_a_vjp_drops_is_no_output_without_a_gradient():
    drops = with_vjp(lambda x: (2 * x, x.sum()), lambda dy, x: 2 * dy[0])
    assert check_jax(drops, [X]).verdict == "fail"
