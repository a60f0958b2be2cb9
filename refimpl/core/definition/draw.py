"""Drawing cases from a layer's own description.

A layer says once, in `draw_inputs`, what inputs suit its options. A plain `Draw` then takes
every example size and gives legible numbers. A subclass that overrides `integer` and `values`
explores all the others.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..arrays import Array, Shape
from ..errors import DefinitionError, InputError, LimitError, OptionError
from .inputs import Input
from .options import Option, options_of

T = TypeVar("T")
_ATTEMPTS = 20
_MOST_AXES = 8


def generator(seed: Any) -> np.random.Generator:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number, at least 0, but is {seed!r}.")
    return np.random.default_rng(seed)


class Draw:
    """The source of every choice in a case.

    `picture` is a stack of planes for `data` to use. No array may exceed `limit` elements.
    """

    def __init__(self, seed: int = 0, picture: Array | None = None, limit: int = 10**7) -> None:
        self.rng = generator(seed)
        self.picture = picture
        self.used_picture = False
        self.limit = limit

    def integer(self, example: int, least: int, most: int) -> int:
        """A whole number from `least` to `most`. Every choice of size or option comes here."""
        return example

    def size(self, example: int, least: int, most: int) -> int:
        """A length that may be anything from `least` up, though small cases stop at `most`."""
        return self.integer(example, least, most)

    def extent(self, example: int, least: int = 1) -> int:
        """The length of an axis."""
        return self.size(max(example, least), least, least + 3)

    def batch(self, example: int) -> int:
        """The length of an axis that may be empty."""
        return self.size(example, 0, 3)

    def choice(self, example: T, *others: T) -> T:
        return (example, *others)[self.integer(0, 0, len(others))]

    def optional(self, array: Array) -> Array | None:
        return self.choice(array, None)

    def shape(self, *example: int, least: int = 0, exactly: int | None = None) -> Shape:
        """A shape with any number of axes from `least` up, or with `exactly` that many."""
        if exactly is None:
            count = self.integer(max(len(example), least), least, max(least, 4))
        else:
            count = self.axes_for(-exactly) if exactly else 0
        lengths = ((2,) * count + example)[len(example) :]
        return tuple(self.extent(n) if i else self.batch(n) for i, n in enumerate(lengths))

    def axes_for(self, *axes: int) -> int:
        """The fewest axes that an array needs if it is to have these."""
        count = max((axis + 1 if axis >= 0 else -axis for axis in axes), default=0)
        if count > _MOST_AXES:
            raise LimitError(f"these options need {count} axes. The limit here is {_MOST_AXES}.")
        return count

    def values(self, *shape: int) -> Array:
        """Signed numbers with few digits, distinct and not zero while there is room for that."""
        count = self.afford(shape)
        steps = 20 if count <= 40 else 200
        grid = np.delete(np.arange(-steps, steps + 1), steps) / (steps / 2)
        return self.rng.choice(grid, shape, replace=count > len(grid))

    def data(self, *shape: int) -> Array:
        """The main input: `values`, or the picture, whose size then replaces the last two axes."""
        if self.picture is None or len(shape) < 2:
            return self.values(*shape)
        shape = (*shape[:-2], *self.picture.shape[-2:])
        self.afford(shape)
        self.used_picture = True
        return np.resize(self.picture, shape)

    def indices(self, shape: Shape, count: int) -> Array:
        """Whole numbers from 0 up to `count`, which is left out."""
        self.afford(shape)
        return self.rng.integers(count, size=shape)

    def mask(self, shape: Shape, share: float) -> Array:
        """Booleans, of which about `share` are true."""
        self.afford(shape)
        return np.asarray(self.rng.random(shape) < share)

    def afford(self, shape: Shape) -> int:
        """The number of elements of this shape, if it is within the limit."""
        count = math.prod(shape)
        if math.prod(n or 1 for n in shape) > self.limit:  # an empty array may be too long too
            raise LimitError(
                f"these options need an array of shape {shape}. "
                f"The limit here is {self.limit:,} elements."
            )
        return count


def plain_inputs(declared: Sequence[Input], draw: Draw) -> list[Array]:
    """Inputs for a layer that says no more of them than their kinds and axes."""
    lengths: dict[str, int] = {}
    unnamed: Shape = draw.batch(3), draw.extent(4)  # the shape of inputs that name no axis
    arrays: list[Array] = []
    for each in declared:
        before, after, open_ended = each.ends
        for axis in (*before, *after):
            lengths.setdefault(axis, draw.extent(3 + len(lengths) % 2))
        middle = unnamed[min(len(before + after), 1) :] if open_ended else ()
        shape = (*map(lengths.__getitem__, before), *middle, *map(lengths.__getitem__, after))
        if each.kind == "index":
            arrays.append(draw.indices(shape, 3))
        elif each.kind == "mask":
            arrays.append(draw.mask(shape, 0.7))
        else:
            arrays.append(draw.values(*shape) if arrays else draw.data(*shape))
        lengths |= each.lengths(arrays[-1])  # a picture has its own size
        unnamed = unnamed if before or after else arrays[-1].shape
    return arrays


def draw_options(cls: type[T], draw: Draw, fixed: Mapping[str, object]) -> T:
    """A layer of this class. The options in `fixed` are not drawn."""

    def attempt() -> T:
        free = (each for each in options_of(cls).values() if each.name not in fixed)
        return cls(**{each.name: _draw_option(cls, each, draw) for each in free}, **fixed)

    for _ in range(_ATTEMPTS):
        try:
            return attempt()
        except OptionError:
            continue  # samples that are legal alone may not go together
    return attempt()


def _draw_option(cls: type, option: Option, draw: Draw) -> object:
    if not option.candidates:
        raise DefinitionError(
            f"{cls.__name__}: the example needs a value for {option.name}. Give it a default, "
            "or refimpl.option(..., samples=(...))."
        )
    return draw.choice(*option.candidates)
