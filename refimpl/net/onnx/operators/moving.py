"""Operators that read shapes, or only move values."""

import math
from typing import Any

import numpy as np

from refimpl import layers

from ...errors import UnsupportedError
from ...shapes import stand_in
from ..translation import Translation
from .folding import dtype_of
from .table import ALL, translates


@translates("Shape")
def shape_of(t: Translation, x: str, *, start: int = 0, end: int | None = None) -> str:
    return t.constant(np.array(t.shape(x)[start:end], np.int64))


@translates("Size")
def size_of(t: Translation, x: str) -> str:
    return t.constant(np.int64(math.prod(t.shape(x))))


@translates("Identity")
def identity(t: Translation, x: str) -> str:
    return x


@translates("Cast")
def cast(t: Translation, x: str, *, to: int, saturate: int = 1, round_mode: str = "") -> str:
    have, want = t.arrays[x].dtype, dtype_of(to)
    if want != have and not (t.widened and want.kind == "f"):
        raise UnsupportedError(f"it casts activations from {have} to {want}.")
    return x


@translates("Reshape")
def reshape(t: Translation, x: str, shape: str, *, allowzero: int = 0) -> str:
    lengths = t.numbers(shape)
    if not allowzero:  # 0 stands for the input's own length
        lengths = [n or t.shape(x)[axis] for axis, n in enumerate(lengths)]
    return t.reshape(x, lengths)


@translates("Flatten")
def flatten(t: Translation, x: str, *, axis: int = 1) -> str:
    shape = t.shape(x)
    if abs(axis) > len(shape):
        raise ValueError(f"axis is {axis}")
    if axis == 1 and len(shape) > 1 and x not in t.constants:
        return t.add(layers.Flatten(), x)
    return t.reshape(x, (math.prod(shape[:axis]), math.prod(shape[axis:])))


@translates("Squeeze")
def squeeze(t: Translation, x: str, axes: Any = None) -> str:
    like = stand_in(t.shape(x), bool)
    return t.reshape(x, like.squeeze(None if axes is None else tuple(t.numbers(axes))).shape)


@translates("Unsqueeze")
def unsqueeze(t: Translation, x: str, axes: Any) -> str:
    return t.reshape(x, np.expand_dims(stand_in(t.shape(x), bool), t.numbers(axes)).shape)


@translates("Transpose")
def transpose(t: Translation, x: str, *, perm: list[int] | None = None) -> str:
    return t.transpose(x, range(len(t.shape(x)))[::-1] if perm is None else perm)


@translates("Concat")
def concat(t: Translation, *xs: str, axis: int) -> str:
    return t.concat(xs, axis)


@translates("Gather")
def gather(t: Translation, x: str, indices: str, *, axis: int = 0) -> str:
    return t.take(x, t.value(indices), t.axis(axis, len(t.shape(x))))


@translates("Expand")
def expand(t: Translation, x: str, shape: str) -> str:
    target = np.broadcast_shapes(t.shape(x), tuple(t.numbers(shape)))
    t.afford(target)
    if x in t.constants:
        return t.constant(np.broadcast_to(t.value(x), target))
    return x if target == t.shape(x) else t.add(layers.Mul(), x, t.constant(np.ones(target), x))


def cut(t: Translation, x: str, axis: int, kept: range) -> str:
    shape = t.shape(x)
    if kept.step == 1 and len(kept) and x not in t.constants:
        crop = (-kept.start, kept.stop - shape[axis])
        return t.pad(x, [crop, *[(0, 0)] * (len(shape) - axis - 1)])
    t.afford([len(kept)])
    return t.take(x, kept, axis)


@translates("Slice")
def slice_of(
    t: Translation, x: str, starts: Any, ends: Any, axes: Any = None, steps: Any = None
) -> str:
    starts, ends = t.numbers(starts), t.numbers(ends)
    axes, steps = t.numbers(axes) or range(len(starts)), t.numbers(steps) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        axis = t.axis(axis, len(t.shape(x)))
        length = t.shape(x)[axis]
        # Unlike Python's, a start before the first cell is the first cell, even going backwards.
        x = cut(t, x, axis, range(length)[max(start, -length) : end : step])
    return x


@translates("Split", gives=ALL)
def split_up(
    t: Translation, x: str, split: Any = None, *, axis: int = 0, num_outputs: int = 0
) -> list[str]:
    axis = t.axis(axis, len(t.shape(x)))
    length, count = t.shape(x)[axis], len(t.operator.outputs)
    each = -(-length // count)
    sizes = t.numbers(split) or [each] * (count - 1) + [length - each * (count - 1)]
    if sum(sizes) != length or len(sizes) != count or min(sizes) < 0:
        raise ValueError(f"the parts {sizes} do not make up {length}")
    ends = np.cumsum(sizes).tolist()
    return [cut(t, x, axis, range(end - n, end)) for n, end in zip(sizes, ends, strict=True)]


@translates("Pad", mode=lambda mode: mode in ("constant", "edge", "reflect", "wrap"))
def pad(t: Translation, x: str, pads: Any, value: Any = None, axes: Any = None, **how: Any) -> str:
    mode = how.get("mode", "constant")
    widths, count = t.numbers(pads), len(t.shape(x))
    axes = range(count) if axes is None else [t.axis(axis, count) for axis in t.numbers(axes)]
    pairs = dict(zip(axes, zip(widths[: len(axes)], widths[len(axes) :], strict=True), strict=True))
    if mode == "constant":
        fill = 0.0 if value is None else float(t.value(value).item())
        return t.pad(x, [pairs.get(axis, (0, 0)) for axis in range(count)], fill)
    for axis, (before, after) in pairs.items():
        if before or after:  # a negative width crops first
            t.afford([t.shape(x)[axis] + max(before, 0) + max(after, 0)])
            kept = np.arange(max(-before, 0), t.shape(x)[axis] - max(-after, 0))
            x = t.take(x, np.pad(kept, (max(before, 0), max(after, 0)), mode), axis)
    return x
