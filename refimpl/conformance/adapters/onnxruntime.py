"""Each layer as onnxruntime computes it on the CPU: forward only, as a graph of an operator or few.

It takes contiguous arrays alone, so the layout of the inputs is lost.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from refimpl.core import Array, Layer, Shape, pair
from refimpl.frameworks.base import Arrays, Results

from .base import Adapter, needs, operator_for, pad_widths, padded

_OPSET, _IR_VERSION = 23, 11
_CPU = ["CPUExecutionProvider"]
_FATAL_ONLY = 4  # a refusal is an exception already, and need not be logged as well


class Graph:
    """Operators take arrays, or the names that other operators gave."""

    def __init__(self, layer: Any) -> None:
        self.layer = layer
        self.nodes: list[Any] = []
        self.feeds: dict[str, Array] = {}
        self.constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, outputs: Any = 1, **attributes: Any) -> Any:
        names = [f"{kind}_{len(self.nodes)}_{i}" for i in range(outputs)]
        given = list(map(self._name, inputs))
        while given and not given[-1]:
            given.pop()
        self.nodes.append(helper.make_node(kind, given, names, **attributes))
        return names[0] if outputs == 1 else names

    def _name(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        name = f"input_{len(self.feeds) + len(self.constants)}"
        if isinstance(value, np.ndarray):
            self.feeds[name] = np.asarray(value, order="C")
        else:  # a shape, or some axes
            self.constants.append(numpy_helper.from_array(np.array(value, np.int64), name))
        return name

    def run(self, outputs: list[str]) -> tuple[Array, ...]:
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in self.feeds.items()
        ]
        results = list(map(helper.make_empty_tensor_value_info, outputs))
        graph = helper.make_graph(self.nodes, "case", declared, results, self.constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, 1
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options, _CPU)
        except errors.NotImplemented as error:
            raise NotImplementedError("onnxruntime lacks this operator in this dtype") from error
        return tuple(session.run(outputs, self.feeds))


def geometry(layer: Any) -> dict[str, Any]:
    stride = layer.stride or layer.kernel_size
    dilation = layer.options.get("dilation", 1)
    return {"strides": pair(stride), "pads": pair(layer.padding) * 2, "dilations": pair(dilation)}


def conv_transpose(g: Graph, x: Array, weight: Array, bias: Array | None = None) -> Any:
    layer, shared = g.layer, bias is None or bias.ndim == 1
    extra = pair(layer.output_padding)
    fits = all(a < b for a, b in zip(extra, pair(layer.stride), strict=True))
    needs(fits, "onnxruntime wants output_padding below the stride")
    attributes = geometry(layer) | {"group": layer.groups, "output_padding": extra}
    y = g.op("ConvTranspose", x, weight, bias if shared else None, **attributes)
    return y if shared else g.op("Add", y, bias)


def pool(kind: str, g: Graph, x: Array) -> Any:
    top, left = pair(g.layer.start)
    attributes = {"kernel_shape": pair(g.layer.kernel_size), "ceil_mode": g.layer.ceil_mode}
    attributes["count_include_pad"] = g.layer.options.get("count_include_pad")  # None is left out
    return g.op(kind, x[:, :, top:, left:], **geometry(g.layer), **attributes)


def relu(g: Graph, x: Array) -> Any:
    slope = g.layer.negative_slope
    return g.op("LeakyRelu", x, alpha=attribute(slope, x)) if slope else g.op("Relu", x)


def attribute(value: float, x: Array) -> float:
    exact = x.dtype != np.float64 or float(np.float32(value)) == value
    needs(exact, "ONNX keeps an operator's options in float32")
    return float(value)


def dropout(g: Graph, x: Array, keep: Array | None = None) -> Any:
    needs(not g.layer.training, "ONNX's Dropout draws its own mask")
    return g.op("Dropout", x)


def linear(g: Graph, x: Array, weight: Array, bias: Array | None = None) -> Any:
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return reshape(g, g.op("Gemm", rows, weight, bias, transB=1), (*x.shape[:-1], len(weight)))


def reshape(g: Graph, x: Any, shape: Shape) -> Any:
    return g.op("Reshape", x, shape, allowzero=1)


def lrn(g: Graph, x: Array) -> Any:
    layer = g.layer
    needs(layer.size % 2, "onnxruntime refuses an even size")
    needs(layer.alpha > 0 and layer.beta > 0, "onnxruntime wants alpha and beta above 0")
    image = x if x.ndim == 4 else x.reshape(*x.shape[:2], math.prod(x.shape[2:]), 1)
    numbers = {"alpha": layer.alpha, "beta": layer.beta, "bias": layer.k}
    attributes = {name: attribute(value, x) for name, value in numbers.items()}
    return reshape(g, g.op("LRN", image, size=layer.size, **attributes), x.shape)


def batch_norm(g: Graph, x: Array, *given: Array | None) -> Any:
    statistics = [
        np.full(x.shape[1], default, x.dtype) if each is None else each.copy()  # it updates them
        for each, default in zip(padded(given, 4), (1, 0, 0, 1), strict=True)
    ]
    attributes = {"epsilon": attribute(g.layer.eps, x), "training_mode": g.layer.training}
    if g.layer.training:
        return g.op("BatchNormalization", x, *statistics, outputs=3, **attributes)[0]
    return g.op("BatchNormalization", x, *statistics, **attributes)


def row_norm(kind: str, g: Graph, x: Array, weight: Array = None, bias: Array = None) -> Any:
    weight = np.ones(x.shape[g.layer.axis :], x.dtype) if weight is None else weight
    return g.op(kind, x, weight, bias, axis=g.layer.axis, epsilon=attribute(g.layer.eps, x))


def squared_error(reduction: str, g: Graph, a: Array, b: Array) -> Any:
    error = g.op("Sub", a, b)
    return g.op(reduction, g.op("Mul", error, error), keepdims=0)


def euclidean(g: Graph, a: Array, b: Array) -> Any:
    return g.op("Div", squared_error("ReduceSum", g, a, b), np.array(2 * len(a) or 1, a.dtype))


def mean(g: Graph, x: Array) -> Any:
    axes = None if g.layer.axes is None else np.ravel(g.layer.axes).tolist()
    return g.op("ReduceMean", x, axes, keepdims=g.layer.keepdims)


def pad(g: Graph, x: Array) -> Any:
    needs(x.ndim, "ONNX pads no lone number")
    widths = pad_widths(g.layer.widths, x.ndim).T.ravel().tolist()
    return g.op("Pad", x, widths, np.array(g.layer.value, x.dtype))


def lstm(g: Graph, x: Array, h0: Array, c0: Array, *given: Array) -> Any:
    weight_ih, weight_hh, bias = padded(given, 3)

    def reordered(stacked: Array) -> Array:
        i, f, candidate, o = np.split(stacked, 4)
        return np.concatenate([i, o, f, candidate])[None]

    needs(x.size and x.dtype != np.float64, "onnxruntime's LSTM needs a step, and no float64")
    biases = None if bias is None else np.concatenate([reordered(bias), 0 * bias[None]], 1)
    weights = reordered(weight_ih), reordered(weight_hh), biases
    inputs = x, *weights, None, h0[None], c0[None]
    h, *last = g.op("LSTM", *inputs, outputs=3, hidden_size=h0.shape[1])
    return [g.op("Squeeze", h, [1]), *(g.op("Squeeze", each, [0]) for each in last)]


def attention(g: Graph, q: Array, k: Array, v: Array, mask: Array | None = None) -> Any:
    """ONNX wants (batch, heads, length, features)."""
    needs(q.size and k.size and v.size, "onnxruntime's Attention takes no empty array")
    batch = np.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])

    def stacked(a: Array, shape: Shape) -> Array:
        return np.broadcast_to(a, (*batch, *shape)).reshape(-1, 1, *shape)

    given = [stacked(each, each.shape[-2:]) for each in (q, k, v)]
    given += [] if mask is None else [stacked(mask, (q.shape[-2], k.shape[-2]))]
    scale = q.shape[-1] ** -0.5 if g.layer.scale is None else g.layer.scale
    needs(scale, "to ONNX, a scale of 0 means the default")
    y = g.op("Attention", *given, is_causal=g.layer.causal, scale=attribute(scale, q))
    return reshape(g, y, (*batch, q.shape[-2], v.shape[-1]))


def flatten(g: Graph, x: Array) -> Any:
    axis = g.layer.start_axis
    return reshape(g, x, (*x.shape[:axis], math.prod(x.shape[axis:])))


OPERATORS: dict[str, Any] = {
    "Conv2d": lambda g, *inputs: g.op("Conv", *inputs, group=g.layer.groups, **geometry(g.layer)),
    "ConvTranspose2d": conv_transpose,
    "MaxPool2d": partial(pool, "MaxPool"),
    "AvgPool2d": partial(pool, "AveragePool"),
    "GlobalAvgPool2d": lambda g, x: g.op("GlobalAveragePool", x),
    "Tanh": lambda g, x: g.op("Tanh", x),
    "Sigmoid": lambda g, x: g.op("Sigmoid", x),
    "ReLU": relu,
    "GELU": lambda g, x: g.op("Gelu", x, approximate=g.layer.approximate),
    "Softmax": lambda g, x: g.op("Softmax", x, axis=g.layer.axis),
    "Dropout": dropout,
    "Linear": linear,
    "MatMul": lambda g, a, b: g.op("MatMul", a, b),
    "Add": lambda g, a, b: g.op("Add", a, b),
    "Mul": lambda g, a, b: g.op("Mul", a, b),
    "LocalResponseNorm": lrn,
    "BatchNorm": batch_norm,
    "LayerNorm": partial(row_norm, "LayerNormalization"),
    "RMSNorm": partial(row_norm, "RMSNormalization"),
    "SoftmaxCrossEntropy": lambda g, *xs: g.op("SoftmaxCrossEntropyLoss", *xs, **g.layer.options),
    "EuclideanLoss": euclidean,
    "HeatmapLoss": partial(squared_error, "ReduceMean"),
    "Concat": lambda g, *xs: g.op("Concat", *xs, axis=g.layer.axis),
    "Reshape": lambda g, x: reshape(g, x, g.layer.shape),
    "Flatten": flatten,
    "Transpose": lambda g, x: g.op("Transpose", x, perm=[a % x.ndim for a in g.layer.axes]),
    "Pad": pad,
    "Mean": mean,
    "Embedding": lambda g, indices, weight: g.op("Gather", weight, indices),
    "LSTM": lstm,
    "Attention": attention,
}


def run(layer: Layer, inputs: Arrays, grad_outputs: Arrays) -> Results:
    operator, graph = operator_for(layer, OPERATORS, "ONNX"), Graph(layer)
    brain = any(each is not None and each.dtype.name == "bfloat16" for each in inputs)
    needs(not brain, "onnxruntime takes no bfloat16 from NumPy")
    outputs = operator(graph, *inputs)
    return graph.run([outputs] if isinstance(outputs, str) else outputs), None


_CONVENTIONS = "MaxPool2d.nan=any", "MaxPool2d.minus_inf=any", "SoftmaxCrossEntropy.all_ignored=nan"
ADAPTER = Adapter(run, _CONVENTIONS)
