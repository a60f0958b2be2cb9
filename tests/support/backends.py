"""Backends for the kit to judge: a right one, and that one with a fault planted in it."""

from dataclasses import replace
from functools import cache

import numpy as np

import refimpl
from refimpl.conformance.cases import elements
from refimpl.conformance.drawing.themes import draw_trials
from refimpl.conformance.judging.examiner import examiner_of
from refimpl.conformance.shrinking.failures import shrunk_failures
from refimpl.core import Slot, pair


def right(layer, inputs, grad_outputs):
    run = layer.forward(*inputs)
    return run.outputs, run.backward(*grad_outputs) if grad_outputs else None


def of_fault(fault):
    return lambda layer, inputs, grad_outputs: right(fault.plant(layer), inputs, grad_outputs)


_drawn = cache(draw_trials)


def trials_of(name, dtype="float32", seed=0):
    return _drawn(refimpl.LAYERS[name], dtype, seed, "")


def draw_only_small_cases(monkeypatch):
    """For the tests of whole runs, since the large cases take most of the time."""
    monkeypatch.setattr(
        "refimpl.conformance.drawing.selection.draw_trials",
        lambda *arguments: [each for each in _drawn(*arguments) if elements(each.case) < 70],
    )


def first_failure(backend, name, theme="", dtype="float32", seed=0, conventions=None):
    """The first failure among the cases with `theme` in their name, shrunk, or else None."""
    examiner = examiner_of(backend, conventions, None)
    for trial in trials_of(name, dtype, seed):
        if theme in trial.name and (verdict := examiner.examine(trial.case)).failed:
            return next(shrunk_failures(examiner, [(trial, verdict)]))
    return None


def changing(name, change, when=lambda layer, *inputs: True):
    """Right, but that the result `name` is change(result, layer, *inputs)."""
    slot = Slot.parse(name)
    group, place = slot.role, slot.position

    def backend(layer, inputs, grad_outputs):
        outputs, gradients = right(layer, inputs, grad_outputs)
        results = {"output": list(outputs), "grad_input": gradients and list(gradients)}
        arrays = results[group]
        if arrays and arrays[place] is not None and when(layer, *inputs):
            old = arrays[place]
            arrays[place] = np.asarray(change(old, layer, *inputs), old.dtype)
        return results["output"], results["grad_input"]

    return backend


def scaled(name, factor=1.001, when=lambda layer, *inputs: True):
    return changing(name, lambda result, *_: result * factor, when)


def misreading(place, change):
    """Right, but for what it takes one array to hold. The first upstream gradient is "dy"."""

    def backend(layer, inputs, grad_outputs):
        inputs, grad_outputs = list(inputs), list(grad_outputs)
        arrays, i = (grad_outputs, 0) if place == "dy" else (inputs, place)
        if arrays and arrays[i] is not None:
            arrays[i] = np.asarray(change(arrays[i]), arrays[i].dtype)
        return right(layer, inputs, grad_outputs)

    return backend


def with_options(**changes):
    """Right, for other options. Each is a value, or a function of the layer."""

    def backend(layer, inputs, grad_outputs):
        options = {name: new(layer) if callable(new) else new for name, new in changes.items()}
        return right(replace(layer, **options), inputs, grad_outputs)

    return backend


def in_memory_order(array):
    return array.ravel("K").reshape(array.shape)


def past(tile, axis, factor=0.0):
    """Spoils what lies past a tile."""

    def change(array, *_):
        if array.ndim < max(axis + 1, -axis):
            return array
        array = array.copy()
        np.moveaxis(array, axis, 0)[tile:] *= factor
        return array

    return change


def overhang_counted(y, layer, x):
    kernel, stride = pair(layer.kernel_size), pair(layer.stride or layer.kernel_size)
    reach = (np.array(y.shape[2:]) - 1) * stride + kernel
    room = [(0, max(n, 0)) for n in reach - x.shape[2:]]
    return replace(layer, ceil_mode=False).forward(np.pad(x, [(0, 0), (0, 0), *room])).output


def window_past_the_input(y, layer, x):
    kernel, stride = pair(layer.kernel_size), pair(layer.stride or layer.kernel_size)
    count = 1 - (np.array(kernel) - x.shape[2:]) // stride
    return np.pad(y, [(0, 0), (0, 0), *((0, max(n, 0)) for n in count - y.shape[2:])])


def plain_ceil(layer, x):
    unmoved = layer.padding == layer.start == 0 and layer.options.get("dilation", 1) == 1
    return layer.ceil_mode and unmoved


def poisoned_by_ignored_rows(dlogits, layer, logits, labels):
    return dlogits + 0 * np.exp(logits - logits.max(axis=1, keepdims=True))


def masked_rows_give(value):
    def change(y, layer, q, k, v, mask):
        lost = ~layer.forward(q, k, v, mask).saved["weights"].any(axis=-1, keepdims=True)
        return np.where(lost, value(v), y) if k.shape[-2] else y

    return changing("output.0", change)


def causal_mask_restarts_in_each_tile(layer, inputs, grad_outputs):
    q, k, v, mask = inputs
    if layer.causal:
        rows, columns = np.indices((q.shape[-2], k.shape[-2]))
        mask = (
            (columns % 64 <= rows)
            & (columns // 64 <= rows // 64)
            & (True if mask is None else mask)
        )
    return right(replace(layer, causal=False), (q, k, v, mask), grad_outputs)


def softmax_without_peak(y, layer, x):
    return np.exp(x) / np.exp(x).sum(layer.axis, keepdims=True)


def expanded_square(y, layer, a, b):
    return (a * a - 2 * a * b + b * b).sum() / (2 * max(len(a), 1))


def strides_of_x_for_dy(layer, inputs, grad_outputs):
    (x,), (dy,) = inputs, grad_outputs
    if x.flags.f_contiguous and dy.flags.c_contiguous:
        dy = dy.reshape(dy.shape[::-1]).T
    return right(layer, (x,), (dy,))


def rare_combination(layer, x, weight, bias):
    unusual = layer.stride != 1 and layer.dilation != 1 and layer.groups > 1
    return unusual and layer.padding == 0 and bias is not None


def embedding_gathering_in(accumulator):
    """Adds each row of dy in turn, as atomics do."""

    def backend(layer, inputs, grad_outputs):
        (indices, weight), (dy,) = inputs, grad_outputs
        dweight = np.zeros(weight.shape, accumulator or weight.dtype)
        np.add.at(dweight, indices, dy.astype(dweight.dtype))
        return (weight[indices],), (None, dweight.astype(weight.dtype))

    return backend


# The layer, the cases among which it must show, and the backend. None is in the catalogue.
PLANTED = {
    "ceil overhang is counted": (
        "AvgPool2d",
        "",
        changing("output.0", overhang_counted, plain_ceil),
    ),
    "ceil adds a window": (
        "MaxPool2d",
        "",
        changing("output.0", window_past_the_input, plain_ceil),
    ),
    "NaN is lost": ("MaxPool2d", "nan", misreading(0, lambda x: np.where(x == x, x, -9))),
    "weight is read in memory order": ("Conv2d", "layout", misreading(1, in_memory_order)),
    "dy is read in memory order": ("Linear", "layout", misreading("dy", in_memory_order)),
    "dy is read with x's strides": ("Tanh", "layout", strides_of_x_for_dy),
    "a strided bias": (
        "LayerNorm",
        "layout",
        scaled("output.0", when=lambda _, x, w, b: b is not None and not b.flags.c_contiguous),
    ),
    "output padding is left blank": (
        "ConvTranspose2d",
        "",
        changing("output.0", past(-1, -1), lambda layer, *_: pair(layer.output_padding)[1]),
    ),
    "an even window leans high": ("LocalResponseNorm", "", with_options(even_window="high")),
    "ignored rows poison": (
        "SoftmaxCrossEntropy",
        "masked",
        changing("grad_input.0", poisoned_by_ignored_rows),
    ),
    "masked rows are NaN": ("Attention", "", masked_rows_give(lambda v: np.nan)),
    "masked rows are the mean": (
        "Attention",
        "",
        masked_rows_give(lambda v: v.mean(-2, keepdims=True)),
    ),
    "softmax without the peak": ("Softmax", "offset", changing("output.0", softmax_without_peak)),
    "the square is expanded": ("EuclideanLoss", "offsets", changing("output.0", expanded_square)),
    "a leak by maximum": (
        "ReLU",
        "",
        changing("output.0", lambda y, layer, x: np.maximum(x, layer.negative_slope * x + 0 * y)),
    ),
    "ReLU(-inf) by a product": ("ReLU", "inf", changing("output.0", lambda y, _, x: y + 0 * x)),
    "tanh is clipped": ("Tanh", "", misreading(0, lambda x: x.clip(-5, 5))),
    "dy is clipped": ("Sigmoid", "upstream", misreading("dy", lambda dy: dy.clip(-10, 10))),
    "NaN in dy is lost": ("Linear", "upstream", misreading("dy", lambda dy: np.fmax(dy, -1e30))),
    "inf in dy is clamped": ("GELU", "upstream", misreading("dy", lambda dy: dy.clip(-6e4, 6e4))),
    "eps is ignored": (
        "RMSNorm",
        "small",
        with_options(eps=lambda layer: layer.eps * (layer.eps > 0.01)),
    ),
    "one combination of options": ("Conv2d", "", scaled("grad_input.1", when=rare_combination)),
    "the last tile of columns": ("Conv2d", "tile", changing("grad_input.0", past(128, 3, 1.001))),
    "the last tile of channels": ("Conv2d", "tile", misreading(0, past(64, 1))),
    "the last tile of a sum": ("MatMul", "tile", misreading(0, past(64, -1, 1.01))),
    "the last tile of a table": ("Embedding", "tile", changing("grad_input.1", past(128, 0))),
    "the last tile of a sequence": ("SequenceMax", "tile", misreading(0, past(128, 0))),
    "the last tile of the steps": ("LSTM", "tile", changing("grad_input.0", past(32, 0, 1.001))),
    "causal tiles": ("Attention", "tile", causal_mask_restarts_in_each_tile),
}
