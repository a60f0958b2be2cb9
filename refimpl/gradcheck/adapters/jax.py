"""A function that jax.vjp can follow, as a forward and a backward pass."""

import importlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from refimpl.core import Array
from refimpl.core.errors import GradientShapeError

from .bridge import argument_names, leaf_names, numbers_in


class JaxPasses:
    """`inputs` is flat: the leaves of the arguments, which may be any pytrees."""

    def __init__(self, function: Any, arguments: list[Any]) -> None:
        jax = self._jax = importlib.import_module("jax")
        self._function = function
        paths, self._structure = jax.tree_util.tree_flatten_with_path(arguments)
        self.inputs = [leaf for _, leaf in paths]
        self.names = leaf_names(argument_names(function, len(arguments)), paths)

    def forward(self, *leaves: Array) -> tuple[Array, ...]:
        return tuple(self._jax.tree.leaves(self._function(*self._structure.unflatten(leaves))))

    def backward(self, upstream: Sequence[Array], *leaves: Array) -> list[Array | None]:
        def of_real(real: dict[int, Array]) -> tuple[Array, ...]:
            return self.forward(*(real.get(i, leaf) for i, leaf in enumerate(leaves)))

        real = {i: leaf for i, leaf in enumerate(leaves) if self._is_real(leaf)}
        outputs, pullback = self._jax.vjp(of_real, real)
        cotangents = tuple(
            g.astype(y.dtype) if self._is_real(y) else np.zeros(y.shape, self._jax.dtypes.float0)
            for y, g in zip(outputs, upstream, strict=True)
        )
        try:
            (gradients,) = pullback(cotangents)
        except (TypeError, ValueError) as error:
            if "Custom VJP" in str(error):
                raise GradientShapeError(str(error), self._misshapen(str(error))) from error
            raise
        return [gradients.get(i) for i in range(len(leaves))]

    def _is_real(self, leaf: object) -> bool:
        jnp = self._jax.numpy
        return isinstance(leaf, self._jax.Array) and bool(jnp.issubdtype(leaf.dtype, jnp.floating))

    def _misshapen(self, message: str) -> dict[int, tuple[int, ...] | None]:
        """The culprit, if JAX's message counts the inputs as we do."""
        found = re.search(
            r"at output\[(\d+)\] .*? of (?:shape/dtype|type) \w+\[([\d,]*)\]", message
        )
        direct = (
            isinstance(self._function, self._jax.custom_vjp) and not self._function.nondiff_argnums
        )
        flat = len(self._structure.children()) == len(self.inputs)
        return {int(found[1]): numbers_in(found[2])} if found and direct and flat else {}
