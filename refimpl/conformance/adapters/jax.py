"""Each layer as JAX computes it, compiled by XLA, with jax.vjp for the backward pass.

JAX has few layers of its own. The others are put together from its operations, as Flax does it.
Its arrays have no layout in memory, so that of the inputs is lost.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.lax import conv_general_dilated as convolve

from refimpl.core import Array, pair
from refimpl.core.definition.functions import Function
from refimpl.frameworks.jax import Jax

from .base import Adapter, by_autograd, dropout, needs, pad_widths, padded, segment_lengths

# The default, "fast", takes the variance in one pass, and loses all its digits at an offset.
_STABLE: dict[str, Any] = {"algorithm": "stable"}


def plus(y: Array, bias: Array | None, after: int = 0) -> Array:
    """`after` is the number of axes of y that follow those of the bias."""
    return y if bias is None else y + bias.reshape(bias.shape + (1,) * after)


def conv(layer: Any, x: Array, weight: Array, bias: Array | None = None) -> Array:
    stride, dilation = pair(layer.stride), pair(layer.dilation)
    padding = [(p, p) for p in pair(layer.padding)]
    y = convolve(x, weight, stride, padding, (1, 1), dilation, feature_group_count=layer.groups)
    return plus(y, bias, 2)


def conv_transpose(layer: Any, x: Array, weight: Array, bias: Array | None = None) -> Array:
    """A convolution of x, spread out by the stride, with the kernel reversed."""
    _, filters, *kernel = weight.shape
    grouped = weight.reshape(layer.groups, len(weight) // layer.groups, filters, *kernel)
    swapped = grouped.swapaxes(1, 2).reshape(layer.groups * filters, grouped.shape[1], *kernel)
    sizes = map(pair, (layer.dilation, layer.padding, layer.output_padding))
    padding = [
        (d * (k - 1) - p, d * (k - 1) - p + extra)
        for k, d, p, extra in zip(kernel, *sizes, strict=True)
    ]
    flipped, spreads = swapped[..., ::-1, ::-1], (pair(layer.stride), pair(layer.dilation))
    y = convolve(x, flipped, (1, 1), padding, *spreads, feature_group_count=layer.groups)
    return plus(y, bias, 0 if bias is None else 3 - bias.ndim)


def windows(layer: Any, x: Array, start: float, operation: Function) -> Array:
    needs(not layer.ceil_mode, "JAX has no ceil mode")
    top, left = pair(layer.start)
    sizes = layer.kernel_size, layer.stride or layer.kernel_size, layer.options.get("dilation", 1)
    kernel, stride, dilation = ((1, 1, *pair(size)) for size in sizes)
    padding = [(p, p) for p in (0, 0, *pair(layer.padding))]
    x, initial = x[:, :, top:, left:], np.array(start, x.dtype)
    return lax.reduce_window(x, initial, operation, kernel, stride, padding, None, dilation)


def max_pool(layer: Any, x: Array) -> Array:
    needs(layer.ties == "first", "JAX's pooling pays one tie alone")
    return windows(layer, x, -np.inf, lax.max)


def avg_pool(layer: Any, x: Array) -> Array:
    total = windows(layer, x, 0, lax.add)
    if layer.count_include_pad:
        return total / math.prod(pair(layer.kernel_size))
    return total / windows(layer, jnp.ones_like(x), 0, lax.add)


def relu(layer: Any, x: Array) -> Array:
    return jax.nn.leaky_relu(x, layer.negative_slope) if layer.negative_slope else jax.nn.relu(x)


def lrn(layer: Any, x: Array) -> Array:
    before = layer.size // 2 if layer.even_window == "low" else (layer.size - 1) // 2
    others = x.ndim - 2
    padding = [(0, 0), (before, layer.size - 1 - before), *[(0, 0)] * others]
    window = (1, layer.size, *[1] * others)
    energy = lax.reduce_window(x * x, np.array(0, x.dtype), lax.add, window, [1] * x.ndim, padding)
    return x * (layer.k + layer.alpha / layer.size * energy) ** -layer.beta


def batch_norm(layer: Any, x: Array, *given: Array) -> Array:
    weight, bias, mean, variance = padded(given, 4)
    x = jnp.moveaxis(x, 1, -1)
    mean, variance = (None, None) if layer.training else (mean, variance)
    y = jax.nn.standardize(x, tuple(range(x.ndim - 1)), mean, variance, layer.eps, **_STABLE)
    return jnp.moveaxis(plus(y if weight is None else y * weight, bias), -1, 1)


def layer_norm(layer: Any, x: Array, weight: Array = None, bias: Array = None) -> Array:
    y = jax.nn.standardize(x, tuple(range(x.ndim))[layer.axis :], epsilon=layer.eps, **_STABLE)
    return plus(y if weight is None else y * weight, bias)


def rms_norm(layer: Any, x: Array, weight: Array = None) -> Array:
    axes = tuple(range(x.ndim))[layer.axis :]
    y = x * lax.rsqrt(jnp.mean(x * x, axes, keepdims=True) + layer.eps)
    return y if weight is None else y * weight


def cross_entropy(layer: Any, logits: Array, labels: Array) -> Array:
    kept = labels != layer.ignore_index
    chosen = np.where(kept, labels, 0)[:, None]
    picked = jnp.take_along_axis(jax.nn.log_softmax(logits, 1), chosen, 1)[:, 0]
    losses = jnp.where(kept, -picked, 0)
    if layer.reduction == "none":
        return losses
    return losses.sum() / (max(int(kept.sum()), 1) if layer.reduction == "mean" else 1)


def sequence_max(layer: Any, x: Array, starts: Array, bias: Array | None = None) -> Array:
    needs(not layer.output_max_index, "segment_max gives no indices")
    lengths = segment_lengths(starts, layer.stride)
    segments = np.repeat(np.arange(len(lengths)), lengths)
    return plus(jax.ops.segment_max(x, segments, len(lengths), indices_are_sorted=True), bias)


def lstm(layer: Any, x: Array, h0: Array, c0: Array, *given: Array) -> Array:
    weight_ih, weight_hh, bias = padded(given, 3)

    def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = state
        i, f, g, o = jnp.split(plus(x @ weight_ih.T + h @ weight_hh.T, bias), 4, axis=1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    last, h = lax.scan(step, (h0, c0), x)
    return h, *last


def attention(layer: Any, q: Array, k: Array, v: Array, mask: Array | None = None) -> Array:
    """JAX wants (batch, length, heads, features), and as many features in v as in k."""
    needs(q.dtype != np.float64, "JAX's attention takes its softmax in float32")
    needs(q.dtype != np.float16 or jax.default_backend() != "cpu", "it has no float16 on the CPU")
    batch = np.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
    count, features = math.prod(batch), max(q.shape[-1], v.shape[-1])

    def stacked(a: Array) -> Array:
        a = jnp.broadcast_to(a, (*batch, *a.shape[-2:])).reshape(count, a.shape[-2], 1, a.shape[-1])
        return jnp.pad(a, [(0, 0)] * 3 + [(0, features - a.shape[-1])])

    pairs = q.shape[-2], k.shape[-2]
    if mask is not None:
        mask = np.broadcast_to(mask, (*batch, *pairs)).reshape(count, 1, *pairs)
    scale = max(q.shape[-1], 1) ** -0.5 if layer.scale is None else layer.scale
    y = jax.nn.dot_product_attention(
        stacked(q), stacked(k), stacked(v), mask=mask, scale=scale, is_causal=layer.causal
    )
    return y[..., 0, : v.shape[-1]].reshape(*batch, q.shape[-2], v.shape[-1])


def pad(layer: Any, x: Array) -> Array:
    widths = [(*each, 0) for each in pad_widths(layer.widths, x.ndim).tolist()]
    return lax.pad(x, np.array(layer.value, x.dtype), widths)


OPERATORS: dict[str, Any] = {
    "Conv2d": conv,
    "ConvTranspose2d": conv_transpose,
    "MaxPool2d": max_pool,
    "AvgPool2d": avg_pool,
    "GlobalAvgPool2d": lambda layer, x: x.mean((2, 3), keepdims=True),
    "Tanh": lambda layer, x: jnp.tanh(x),
    "Sigmoid": lambda layer, x: jax.nn.sigmoid(x),
    "ReLU": relu,
    "GELU": lambda layer, x: jax.nn.gelu(x, approximate=layer.approximate == "tanh"),
    "Softmax": lambda layer, x: jax.nn.softmax(x, layer.axis),
    "Dropout": dropout,
    "Linear": lambda layer, x, weight, bias=None: plus(x @ weight.T, bias),
    "MatMul": lambda layer, a, b: a @ b,
    "Add": lambda layer, a, b: a + b,
    "Mul": lambda layer, a, b: a * b,
    "LocalResponseNorm": lrn,
    "BatchNorm": batch_norm,
    "LayerNorm": layer_norm,
    "RMSNorm": rms_norm,
    "SoftmaxCrossEntropy": cross_entropy,
    "EuclideanLoss": lambda layer, a, b: jnp.square(a - b).sum() / (2 * max(len(a), 1)),
    "HeatmapLoss": lambda layer, prediction, target: jnp.square(prediction - target).mean(),
    "Concat": lambda layer, *xs: jnp.concatenate(xs, layer.axis),
    "Reshape": lambda layer, x: x.reshape(layer.shape),
    "Flatten": lambda layer, x: lax.collapse(x, layer.start_axis % x.ndim),
    "Transpose": lambda layer, x: jnp.transpose(x, layer.axes),
    "Pad": pad,
    "Mean": lambda layer, x: x.mean(layer.axes, keepdims=layer.keepdims),
    "Embedding": lambda layer, indices, weight: weight[indices],
    "SequenceMax": sequence_max,
    "LSTM": lstm,
    "Attention": attention,
}


ADAPTER = Adapter(
    by_autograd(Jax(), OPERATORS, "JAX"),
    conventions=(
        "ReLU.kink=right",
        "MaxPool2d.nan=propagate",
        "SequenceMax.ties=split",
        "minus_inf=any",
        "SequenceMax.nan=propagate",
        "SequenceMax.empty=-inf",
        "SoftmaxCrossEntropy.ignored_logits=nan",
        "Attention.masked_rows=mean",
    ),
)
