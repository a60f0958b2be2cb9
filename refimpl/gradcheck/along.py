"""A layer as a function of one element: L(t) = Σ dy · (y(t) − y), whose slope is its gradient."""

import numpy as np

from refimpl.core import Array, Case
from refimpl.core.arrays import is_float


class Along:
    """It works on its own copy of the case, in `dtype`. `choose` says which element moves."""

    def __init__(self, case: Case, position: int, dtype: type, backend: str) -> None:
        self._layer, self._backend, self._position = case.layer, backend, position
        self._inputs: list[Array] = [
            a.astype(dtype) if a is not None and (is_float(a.dtype) or i == position) else a
            for i, a in enumerate(case.inputs)
        ]
        self._own = self._inputs[position].copy()
        self._index: tuple[int, ...] = (0,) * self._own.ndim
        self.upstream = tuple(np.asarray(each, np.float64) for each in case.grad_outputs)
        self._y = self.outputs(self.x)

    @property
    def x(self) -> float:
        """Where the element really is."""
        return float(self._own[self._index])

    def choose(self, index: tuple[int, ...]) -> "Along":
        self._at(self.x)
        self._index = index
        return self

    def outputs(self, t: Array) -> tuple[Array, ...]:
        return self._layer.forward(*self._at(t), backend=self._backend).outputs

    def gradients(self, upstream: tuple[Array, ...], t: Array) -> Array:
        """Of the element's whole input."""
        run = self._layer.forward(*self._at(t), backend=self._backend)
        wanted = [i == self._position for i in range(len(self._inputs))]
        return run.backward(*upstream, propagate_down=wanted)[self._position]

    def gradient(self, upstream: tuple[Array, ...], t: Array) -> Array:
        return np.asarray(self.gradients(upstream, t)[self._index])

    def loss(self, t: float) -> float:
        """Cells are subtracted before they are summed, so those that did not move add no noise."""
        try:
            outputs = self.outputs(t)
        except ValueError:  # outside the layer's domain
            return np.nan
        total = 0.0
        for g, y, moved in zip(self.upstream, self._y, outputs, strict=True):
            changed = (moved != y) & np.isfinite(y)
            total += float(g[changed] @ (moved[changed].astype(float) - y[changed].astype(float)))
        return total

    def sides(self, step: float) -> tuple[float, float]:
        """The slopes to the left and to the right."""
        return self.loss(self.x - step) / -step + 0, self.loss(self.x + step) / step + 0

    def _at(self, t: Array) -> list[Array]:
        self._inputs[self._position][self._index] = t
        return self._inputs
