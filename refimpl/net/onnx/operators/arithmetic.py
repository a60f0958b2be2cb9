"""Activations, sums, products and the loss."""

import math
from functools import reduce
from typing import Any

import numpy as np

from refimpl import layers

from ...errors import UnsupportedError
from ..translation import Translation
from .table import translates


@translates("Tanh", "Sigmoid", "Add", "Mul", "MatMul")
def same_name(t: Translation, *inputs: str) -> str:
    return t.add(getattr(layers, t.operator.type)(), *inputs)


@translates("Relu")
def relu(t: Translation, x: str) -> str:
    return t.add(layers.ReLU(), x)


@translates("LeakyRelu")
def leaky_relu(t: Translation, x: str, *, alpha: float = 0.01) -> str:
    return t.add(layers.ReLU(alpha), x)


@translates("Gelu")
def gelu(t: Translation, x: str, *, approximate: Any = "none") -> str:
    return t.add(layers.GELU(approximate), x)


@translates("Softmax")
def softmax(t: Translation, x: str, *, axis: int | None = None) -> str:
    if t.opset >= 13:
        return t.add(layers.Softmax(-1 if axis is None else axis), x)
    shape = t.shape(x)  # until then it ran over all the axes from `axis` on
    axis = t.axis(1 if axis is None else axis, len(shape))
    rows = t.reshape(x, (*shape[:axis], math.prod(shape[axis:])))
    return t.reshape(t.add(layers.Softmax(), rows), shape)


@translates("Dropout")
def dropout(
    t: Translation, x: str, ratio: Any = None, training_mode: Any = None, *, seed: int | None = None
) -> str:
    p = 0.5 if ratio is None else float(t.value(ratio).item())
    training = any(t.numbers(training_mode))
    if training and p and seed is not None:
        raise UnsupportedError("it has a seed, and our masks would not be those of that seed.")
    return t.add(layers.Dropout(p, training), x)


@translates("Sum")
def sum_of(t: Translation, *xs: str) -> str:
    return reduce(lambda a, b: t.add(layers.Add(), a, b), xs)


@translates("Neg")
def negate(t: Translation, x: str) -> str:
    return t.scale(x, -1)


@translates("Sub")
def subtract(t: Translation, a: str, b: str) -> str:
    return t.add(layers.Add(), a, negate(t, b))


@translates("Div")
def divide(t: Translation, a: str, b: str) -> str:
    if b not in t.constants and (b not in t.given or b in t.inputs):
        raise UnsupportedError("it divides by activations. Only a constant divisor is supported.")
    return t.add(layers.Mul(), a, t.constant(1 / t.value(b).astype(np.float64), a))


@translates("Gemm", alpha=None, beta=None, transA=None, transB=None)
def gemm(t: Translation, a: str, b: str, c: str | None = None, **how: Any) -> str:
    """alpha · a b + beta · c"""
    alpha, beta, transposed = how.get("alpha", 1.0), how.get("beta", 1.0), how.get("transB")
    count = len(t.shape(a))
    if len(t.shape(b)) != 2 or (count != 2 and t.opset < 29):
        raise ValueError("it multiplies two matrices")
    if how.get("transA") and count > 1:
        a = t.transpose(a, (*range(count - 2), count - 1, count - 2))
    if transposed and alpha == beta == 1 and (c is None or t.shape(c) == t.shape(b)[:1]):
        return t.add(layers.Linear(), a, b, c)
    y = t.scale(t.add(layers.Linear() if transposed else layers.MatMul(), a, b), alpha)
    return y if c is None or beta == 0 else t.add(layers.Add(), y, t.scale(c, beta))


@translates("ReduceMean")
def mean(
    t: Translation, x: str, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> str:
    axes = tuple(t.numbers(axes))
    if not axes and noop_with_empty_axes:
        return x
    return t.add(layers.Mean(axes or None, bool(keepdims)), x)


@translates("SoftmaxCrossEntropyLoss", ignore_index=None, reduction=None)
def cross_entropy(t: Translation, scores: str, labels: str, weights: Any = None, **how: Any) -> str:
    ignored, reduction = how.get("ignore_index", -(2**61)), how.get("reduction", "mean")
    if weights is None:
        return t.add(layers.SoftmaxCrossEntropy(ignored, reduction), scores, labels)
    terms = t.add(layers.SoftmaxCrossEntropy(ignored, "none"), scores, labels)
    kept = t.value(labels) != ignored
    each = t.value(weights)[np.where(kept, t.value(labels), 0)] * kept
    if reduction == "none":
        return t.scale(terms, each)
    share = each * each.size / (each.sum() if reduction == "mean" else 1)
    return t.add(layers.Mean(None), t.scale(terms, share))
