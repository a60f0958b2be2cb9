"""Sums and products of whole arrays."""

import math
from types import ModuleType

from refimpl.core import Array, Gradients, Shape
from refimpl.core.running import chunks

from ..reductions import dot, is_large, repeats, total, unbroadcast


def as_rows(a: Array) -> Array:
    return a.reshape(math.prod(a.shape[:-1]), a.shape[-1])


def linear_forward(xp: ModuleType, x: Array, weight: Array, bias: Array | None) -> Array:
    y = chunks.matmul(as_rows(x), weight.T).reshape(*x.shape[:-1], len(weight))
    if bias is not None:
        y += bias
    return y


def linear_backward(
    xp: ModuleType, x: Array, weight: Array, dy: Array,
    need_dx: bool, need_dweight: bool, need_dbias: bool,
) -> Gradients:  # fmt: skip
    dy = as_rows(dy)
    dx = chunks.matmul(dy, weight).reshape(x.shape) if need_dx else None
    dweight = chunks.matmul(dy.T, as_rows(x)) if need_dweight else None
    dbias = total(dy, 0) if need_dbias else None
    return dx, dweight, dbias


def matmul_forward(xp: ModuleType, a: Array, b: Array) -> Array:
    return chunks.matmul(a, b)


def matmul_backward(
    xp: ModuleType, a: Array, b: Array, dy: Array, need_da: bool, need_db: bool,
    stacks: tuple[Shape, Shape, Shape],
) -> Gradients:  # fmt: skip
    """`stacks` has the shapes of a, b and y once a vector is a matrix of one row or column."""
    left, right, dy = a.reshape(stacks[0]), b.reshape(stacks[1]), dy.reshape(stacks[2])
    da = db = None
    if need_da:
        da = unbroadcast(chunks.matmul(dy, right.swapaxes(-1, -2)), left.shape).reshape(a.shape)
    if need_db:
        db = unbroadcast(chunks.matmul(left.swapaxes(-1, -2), dy), right.shape).reshape(b.shape)
    return da, db


def add_forward(xp: ModuleType, a: Array, b: Array) -> Array:
    return chunks.ufunc(xp.add, a, b)


def add_backward(
    xp: ModuleType, a: Array, b: Array, dy: Array, need_da: bool, need_db: bool
) -> Gradients:
    da = unbroadcast(dy, a.shape) if need_da else None
    db = unbroadcast(dy, b.shape) if need_db else None
    return da, db


def mul_forward(xp: ModuleType, a: Array, b: Array) -> Array:
    return chunks.ufunc(xp.multiply, a, b)


def product_gradient(xp: ModuleType, dy: Array, other: Array, shape: Shape) -> Array:
    """dy times the other factor, summed over the repeats of a factor of this shape."""
    axes = repeats(shape, dy.shape)
    if not axes:
        return chunks.ufunc(xp.multiply, dy, other).reshape(shape)
    if not is_large(dy):
        return total(dy * other, axes).reshape(shape)
    other = xp.broadcast_to(other, dy.shape)
    sums = chunks.apply(lambda dy, other: dot(dy, other, axes), dy, other, whole=axes)
    return sums.reshape(shape)


def mul_backward(
    xp: ModuleType, a: Array, b: Array, dy: Array, need_da: bool, need_db: bool
) -> Gradients:
    da = product_gradient(xp, dy, b, a.shape) if need_da else None
    db = product_gradient(xp, dy, a, b.shape) if need_db else None
    return da, db
