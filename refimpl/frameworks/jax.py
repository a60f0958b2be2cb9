"""JAX's arrays, which have no layout in memory, and jax.vjp."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from refimpl.core import Array, Gradients
from refimpl.core.definition.functions import Function

from .base import Arrays, Framework, Pullback, Results, as_tuple


class Jax(Framework):
    has_layouts = False

    def from_numpy(self, array: Array) -> Array:
        return jnp.asarray(array)

    def to_numpy(self, array: Array) -> Array:
        return np.asarray(array)

    def with_float64(self) -> Any:
        """Outside this block, JAX rounds float64 arrays to float32."""
        return jax.enable_x64(True)

    def vjp(self, f: Function, inputs: Arrays, wanted: list[int]) -> tuple[Arrays, Pullback]:
        def of_wanted(moved: dict[int, Array]) -> tuple[Array, ...]:
            return as_tuple(f(*replaced(inputs, moved)))

        outputs, back = jax.vjp(of_wanted, {i: inputs[i] for i in wanted})

        def pullback(upstream: Arrays) -> Gradients:
            (gradients,) = back(tuple(map(_cotangent, outputs, upstream)))
            return tuple(map(gradients.get, range(len(inputs))))

        return outputs, pullback

    def run(self, f: Function, inputs: Arrays, upstream: Arrays, wanted: list[int]) -> Results:
        """Compiled by XLA, to which the inputs that are not `wanted` are constants."""

        def both(traced: dict[int, Array], upstream: Arrays) -> Any:
            outputs, pullback = self.vjp(f, replaced(inputs, traced), wanted)
            return outputs, pullback(upstream) if upstream else None

        # On an accelerator, the default would be to round float32 products to fewer digits.
        with self.with_float64(), jax.default_matmul_precision("highest"):
            results = jax.jit(both)({i: inputs[i] for i in wanted}, tuple(upstream))
            outputs, gradients = jax.device_get(results)
        return outputs, gradients


def replaced(inputs: Arrays, changes: dict[int, Array]) -> Arrays:
    return [changes.get(i, each) for i, each in enumerate(inputs)]


def _cotangent(y: Array, dy: Array) -> Array:
    if not is_inexact(y):
        return np.zeros(y.shape, jax.dtypes.float0)
    return jnp.zeros_like(y) if dy is None else dy.astype(y.dtype)


def is_inexact(leaf: object) -> bool:
    return bool(hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.inexact))
