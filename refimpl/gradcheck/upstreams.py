"""Upstream gradients as autograd lays them out, by the operation that comes next in forward."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from refimpl.core import Array, Shape
from refimpl.core.arrays.strides import strides_of
from refimpl.frameworks.memory import Layout

Arrangement = Callable[[Shape], Array]  # a view of that shape, with the strides that are wanted


def _room(shape: Shape, axis: int, times: int = 1, plus: int = 0) -> Array:
    """An array that is longer along an axis, counted from the end, if it has that axis."""
    grown = [n * times + plus if a == len(shape) + axis else n for a, n in enumerate(shape)]
    return np.empty(grown, bool)


def _swapped(shape: Shape, axis: int) -> Array:
    """With this axis, counted from the end, and the next one exchanged in memory."""
    a, b = (axis, axis + 1) if len(shape) >= -axis else (0, 0)
    return np.empty(shape, bool).swapaxes(a, b).copy().swapaxes(a, b) if shape else _room((), 0)


def _repeated(shape: Shape, axes: slice) -> Array:
    kept = [1 if axis in range(len(shape))[axes] else n for axis, n in enumerate(shape)]
    return np.broadcast_to(np.empty(kept, bool), shape)


_STRIDED: dict[str, Arrangement] = {
    "a slice, as after cat": lambda shape: _room(shape, -1, plus=3),
    "a slice of its rows, as after cat": lambda shape: _room(shape, -2, plus=1),
    "strided, as after stack": lambda shape: _room((*shape, 1), -1, times=2)[..., 0],
    "transposed": lambda shape: _swapped(shape, -2),
    "transposed before its last axis, as between heads": lambda shape: _swapped(shape, -3),
}
_BROADCAST: dict[str, Arrangement] = {
    "broadcast, as after sum()": lambda shape: _repeated(shape, slice(None)),
    "broadcast along its first axis, as after sum(0)": lambda shape: _repeated(shape, slice(1)),
    "broadcast along its last axis, as after sum(-1)": lambda s: _repeated(s, slice(-1, None)),
}


def arrangements(shapes: Sequence[Shape], broadcast: bool) -> Iterator[tuple[str, list[Layout]]]:
    """In words, and with a layout for each output. None begins at the start of its memory."""
    dense, tried = [Layout(strides_of(np.empty(shape, bool))) for shape in shapes], []
    for words, arrange in (_STRIDED | (_BROADCAST if broadcast else {})).items():
        arranged = [Layout(strides_of(arrange(shape)), offset=1) for shape in shapes]
        # A kernel may take the strides of one gradient for those of all.
        for layouts in (arranged, [*arranged[:1], *dense[1:]]):
            if layouts not in tried:
                tried.append(layouts)
                yield f"an upstream gradient that is {words}", layouts


def draw_upstream(outputs: Sequence[Array], rng: np.random.Generator) -> list[Array]:
    """Signed, and away from 0."""

    def draw(shape: Shape) -> Array:
        return rng.uniform(0.5, 2, shape) * rng.choice((-1, 1), shape)

    drawn = (draw(y.shape) + (1j * draw(y.shape) if y.dtype.kind == "c" else 0) for y in outputs)
    return [np.array(each, y.dtype) for each, y in zip(drawn, outputs, strict=True)]
