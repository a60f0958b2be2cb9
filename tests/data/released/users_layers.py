"""Layers as their authors wrote them. USES has each with the inputs that it was run on."""

import dataclasses

import numpy as np

import refimpl
from refimpl import layers


def wave(*shape):
    return np.sin(1.7 * np.arange(np.prod(shape)) + sum(shape)).reshape(shape)


# Subclasses of built-in layers, which replace one pass.


class GuidedReLU(layers.ReLU):
    def backward_vectorized(self, x, dy):
        return np.where((x > 0) & (dy > 0), dy, self.negative_slope * dy)


class FlatTanh(layers.Tanh):
    """Its loops count on Tanh's plan, which shows them flat arrays."""

    def backward_loops(y, dy, dx):
        for i in range(len(dx)):
            dx[i] = dy[i] * (1 - abs(y[i]))


class CentredTanh(layers.Tanh):
    """Each sample depends on the whole batch, so forward cannot be run on a part of it."""

    def forward_vectorized(self, x):
        return np.tanh(x - x.mean(axis=0))


class ClippedConv(layers.Conv2d):
    """So does this backward, which scales by the largest upstream gradient of the batch."""

    def backward_vectorized(self, x, weight, dy, stride, padding):
        run = layers.Conv2d(stride, padding).forward(x, weight)
        return run.backward(dy / np.abs(dy).max())


class CornerPool(layers.MaxPool2d):
    def backward_loops(self, dy, dx, kernel, stride):
        for n, c, i, j in np.ndindex(dy.shape):
            dx[n, c, i * stride[0] + kernel[0] - 1, j * stride[1]] += dy[n, c, i, j]


class SubsamplingPool(layers.AvgPool2d):
    def forward_vectorized(self, x, windows):
        (rows, columns), (down, across) = windows.count, windows.stride
        return x[:, :, ::down, ::across][:, :, :rows, :columns] / windows.kernel[0]


class StraightDropout(layers.Dropout):
    def backward_vectorized(self, dy, gain):
        return gain * dy, None


class PlainBatchNorm(layers.BatchNorm):
    def backward_vectorized(self, xp, normalized, dy, axes, count, need_dweight):
        dweight = (dy * normalized).sum(axes) if need_dweight else None
        return dy - xp.sum(dy, axes, keepdims=True) / count, dweight, dy.sum(axes), None, None


class UnguardedLayerNorm(layers.LayerNorm):
    """It writes to dweight and dbias even if there is no weight or bias."""

    def backward_loops(self, normalized, inv_std, dy, dx, dweight, dbias):
        for n, row, i in np.ndindex(dy.shape):
            dx[n, row, i] = dy[n, row, i] * inv_std[row]
            dweight[i] += dy[n, row, i] * normalized[n, row, i]
            dbias[i] += dy[n, row, i]


class MeasuredLinear(layers.Linear):
    def backward_loops(self, x, weight, dy, dx, dweight, dbias):
        for n, o, i in np.ndindex(len(x), *weight.shape):
            dx[n, i] += dy[n, o] * weight[o, i]
            dweight[o, i] += dy[n, o] * x[n, i]
        for o in range(len(dbias)):
            dbias[o] = dy[:, o].sum()


# Subclasses that replace the plan.


class HalfLoss(layers.EuclideanLoss):
    """The built-in passes read the constant that it changes."""

    def plan(self, a, b):
        plan = super().plan(a, b)
        samples = 2 * plan.constants["samples"]
        return dataclasses.replace(plan, constants={**plan.constants, "samples": samples})


class SquareConv(layers.Conv2d):
    def plan(self, x, weight):
        if x.shape[2] != x.shape[3]:
            raise refimpl.InputError("x must be square.")
        return super().plan(x, weight)


class UnscaledDropout(layers.Dropout):
    def plan(self, x):
        flat = (x.size,)
        return refimpl.Plan({"y": x.shape}, {"gain": 1.0}, {"x": flat, "keep": flat, "y": flat})


# Optional inputs.


class Shift(refimpl.Layer):
    """With no bias, dbias has no elements."""

    inputs = ("x", "bias?")

    def forward_loops(x, bias, y):
        for n in range(x.shape[0]):
            for i in range(x.shape[1]):
                y[n, i] = x[n, i] * x[n, i]
                if bias is not None:
                    y[n, i] += bias[i]

    def backward_loops(x, dy, dx, dbias):
        for n in range(x.shape[0]):
            for i in range(x.shape[1]):
                dx[n, i] = 2 * x[n, i] * dy[n, i]
            for i in range(len(dbias)):
                dbias[i] += dy[n, i]


class Gain(refimpl.Layer):
    """Its view gives dweight a shape even with no weight."""

    inputs = ("x", refimpl.Input("weight", "features", optional=True))

    def plan(self, x):
        return refimpl.Plan({"y": x.shape}, views={"weight": x.shape[1:]})

    def forward_loops(self, x, weight, y):
        for n, i in np.ndindex(x.shape):
            y[n, i] = x[n, i] * (3 if weight is None else weight[i])

    def backward_loops(self, x, weight, dy, dx, dweight):
        for n, i in np.ndindex(x.shape):
            dx[n, i] = dy[n, i] * (3 if weight is None else weight[i])
            dweight[i] += dy[n, i] * x[n, i]


# Options and methods with names that a library might want for itself.


class Ordinary(refimpl.Layer):
    slots: int = 2
    cuts: int = refimpl.option("How many.", default=3, least=1, most=9, samples=(3, 4))
    value: float = 0.5
    window: int = 5
    slope: float = 0.25
    chunks: int = 7
    out: float = 1.5
    family: str = "mine"

    def forward_vectorized(self, x, slots, cuts, value, out):
        return slots * x**cuts + value * self.window + self.slope * self.chunks * x + out

    def backward_vectorized(self, x, dy, slope, chunks):
        return dy * (self.slots * self.cuts * x ** (self.cuts - 1) + slope * chunks)


class TaggedSigmoid(layers.Sigmoid):
    """It keeps every built-in pass."""

    value: float = 2.0
    slope: float = 3.0
    cuts: int = 4
    slots: int = 5


class TaggedPool(layers.MaxPool2d):
    window: int = 9
    cuts: int = 4


class LabelledGELU(layers.GELU):
    def value(self):
        return "smooth"

    def slope(self):
        return "gentle"


ROWS, IMAGES, KEEP = wave(3, 4), wave(2, 2, 6, 6), wave(3, 4) > -0.3
USES = {
    "GuidedReLU": (GuidedReLU(0.1), [ROWS]),
    "FlatTanh": (FlatTanh(), [IMAGES]),
    "CentredTanh": (CentredTanh(), [ROWS]),
    "CentredTanh-large": (CentredTanh(), [wave(4096, 512)]),
    "ClippedConv": (ClippedConv(2, 1), [IMAGES, wave(3, 2, 3, 3)]),
    "ClippedConv-large": (ClippedConv(1, 1), [wave(96, 4, 64, 64), wave(4, 4, 3, 3)]),
    "CornerPool": (CornerPool(3, stride=(1, 2)), [IMAGES]),
    "SubsamplingPool": (SubsamplingPool(3, stride=2), [IMAGES]),
    "StraightDropout": (StraightDropout(0.2), [ROWS, KEEP]),
    "PlainBatchNorm": (PlainBatchNorm(), [IMAGES, wave(2), wave(2) / 2]),
    "UnguardedLayerNorm": (UnguardedLayerNorm(), [ROWS, wave(4), wave(4) / 2]),
    "UnguardedLayerNorm-absent": (UnguardedLayerNorm(), [ROWS]),
    "MeasuredLinear": (MeasuredLinear(), [ROWS, wave(2, 4), wave(2)]),
    "MeasuredLinear-absent": (MeasuredLinear(), [ROWS, wave(2, 4)]),
    "HalfLoss": (HalfLoss(), [ROWS, ROWS**2]),
    "SquareConv": (SquareConv(stride=2), [IMAGES, wave(3, 2, 3, 3), wave(3)]),
    "UnscaledDropout": (UnscaledDropout(), [ROWS, KEEP]),
    "Shift": (Shift(), [ROWS, wave(4)]),
    "Shift-absent": (Shift(), [ROWS, None]),
    "Gain": (Gain(), [ROWS, wave(4)]),
    "Gain-absent": (Gain(), [ROWS]),
    "Ordinary": (Ordinary(cuts=4), [ROWS]),
    "TaggedSigmoid": (TaggedSigmoid(), [ROWS]),
    "TaggedPool": (TaggedPool(2), [IMAGES]),
    "LabelledGELU": (LabelledGELU(), [ROWS]),
}


def results(use, backend):
    """The outputs, every gradient, and then the gradients when only the first is wanted."""
    layer, inputs = USES[use]
    run = layer.forward(*inputs, backend=backend)
    upstream = [np.linspace(-1, 2, y.size).reshape(y.shape) for y in run.outputs]
    first = [i == 0 for i in range(len(inputs))]
    return [*run.outputs, *run.backward(*upstream), *run.backward(*upstream, propagate_down=first)]
