"""JAX's arrays, which have no layout in memory, and jax.vjp."""

import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from refimpl.core import Array, Gradients
from refimpl.core.definition.functions import Function
from refimpl.core.errors import GradientShapeError

from .base import Arrays, Framework, Passes, Pullback, Results, as_tuple, leaf_names, numbers_in

_MISSHAPEN = re.compile(r"at output\[(\d+)\] .*? of (?:shape/dtype|type) \w+\[([\d,]*)\]")


class Jax(Framework):
    def from_numpy(self, array: Array) -> Array:
        return jnp.asarray(array)

    def to_numpy(self, array: Array) -> Array:
        return np.asarray(array)

    def with_float64(self) -> Any:
        """Outside this block, JAX rounds float64 arrays to float32."""
        return jax.enable_x64(True)

    def vjp(self, f: Function, inputs: Arrays, wanted: list[int]) -> tuple[Arrays, Pullback]:
        def of_wanted(moved: dict[int, Array]) -> tuple[Array, ...]:
            return as_tuple(f(*_replaced(inputs, moved)))

        outputs, back = jax.vjp(of_wanted, {i: inputs[i] for i in wanted})

        def pullback(upstream: Arrays) -> Gradients:
            (gradients,) = back(tuple(map(_cotangent, outputs, upstream)))
            return tuple(map(gradients.get, range(len(inputs))))

        return outputs, pullback

    def run(self, f: Function, inputs: Arrays, upstream: Arrays, wanted: list[int]) -> Results:
        """Compiled by XLA, to which the inputs that are not `wanted` are constants."""

        def both(traced: dict[int, Array], upstream: Arrays) -> Any:
            outputs, pullback = self.vjp(f, _replaced(inputs, traced), wanted)
            return outputs, pullback(upstream) if upstream else None

        # On an accelerator, the default would be to round float32 products to fewer digits.
        with self.with_float64(), jax.default_matmul_precision("highest"):
            results = jax.jit(both)({i: inputs[i] for i in wanted}, tuple(upstream))
            outputs, gradients = jax.device_get(results)
        return outputs, gradients

    def passes(self, function: Any, arguments: list[Any]) -> Passes:
        """The inputs are the leaves of the arguments, which may be any pytrees."""
        paths, structure = jax.tree_util.tree_flatten_with_path(arguments)
        # Only then does JAX's message count the inputs as we do.
        direct = isinstance(function, jax.custom_vjp) and not function.nondiff_argnums
        direct = direct and len(arguments) == len(paths)

        def forward(*leaves: Array) -> tuple[Array, ...]:
            return tuple(jax.tree.leaves(function(*structure.unflatten(leaves))))

        def backward(upstream: Arrays, *leaves: Array) -> Gradients:
            real = [i for i, leaf in enumerate(leaves) if _is_real(leaf)]
            _, pullback = self.vjp(forward, leaves, real)
            try:
                return pullback(upstream)
            except (TypeError, ValueError) as error:
                if "Custom VJP" not in str(error):
                    raise
                found = _MISSHAPEN.search(str(error)) if direct else None
                faults: Any = {int(found[1]): numbers_in(found[2])} if found else {}
                raise GradientShapeError(str(error), faults) from error

        return Passes(forward, backward, [leaf for _, leaf in paths], leaf_names(function, paths))


def _replaced(inputs: Arrays, changes: dict[int, Array]) -> Arrays:
    return [changes.get(i, each) for i, each in enumerate(inputs)]


def _cotangent(y: Array, dy: Array) -> Array:
    if not _is_real(y):
        return np.zeros(y.shape, jax.dtypes.float0)
    return jnp.zeros_like(y) if dy is None else dy.astype(y.dtype)


def _is_real(leaf: object) -> bool:
    return isinstance(leaf, jax.Array) and bool(jnp.issubdtype(leaf.dtype, jnp.floating))
