"""Building a net one node at a time, with each weight sized to the blob that it meets."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from refimpl import layers
from refimpl.core import Array, Layer, Shape
from refimpl.core.names import find_name
from refimpl.net import Net, initialize

ACTIVATIONS: dict[str, Layer] = {
    "tanh": layers.Tanh(),
    "relu": layers.ReLU(),
    "sigmoid": layers.Sigmoid(),
    "gelu": layers.GELU(),
}


class Sketch:
    """`sample` is a small batch of the net's inputs. Each method returns its output blob."""

    def __init__(
        self, sample: Mapping[str, Array], classes: int, init: str, activation: str,
        dtype: str, seed: int,
    ) -> None:  # fmt: skip
        self.net, self.classes = Net(seed=seed), classes
        self.add = self.net.add
        self.activation = ACTIVATIONS[find_name(activation, ACTIVATIONS, "activation")]
        self._sample, self._init, self._dtype = sample, init, dtype
        self._rng = np.random.default_rng(seed)

    def shape(self, blob: str) -> Shape:
        run = self.net.forward(self._sample, "numpy", False, training=False, outputs=[blob])
        return run.blobs[blob].shape

    def param(self, name: str, value: Any) -> str:
        self.net.params[name] = np.asarray(value, self._dtype)
        return name

    def weight(self, name: str, shape: Shape, fans: tuple[float, float] | None = None) -> str:
        values = initialize(shape, self._init, self._rng, fans=fans, dtype=self._dtype)
        return self.param(f"{name}.weight", values)

    def bias(self, name: str, *shape: int) -> str:
        return self.param(f"{name}.bias", np.zeros(shape))

    def activate(self, number: int | str, x: str) -> str:
        return self.add(f"{self.activation.name.lower()}{number}", self.activation, x)

    def linear(self, name: str, x: str, units: int, **how: Any) -> str:
        weight = self.weight(name, (units, self.shape(x)[-1]))
        return self.add(name, layers.Linear(), x, weight, self.bias(name, units), **how)

    def conv(self, name: str, x: str, filters: int, kernel: int, **options: Any) -> str:
        weight = self.weight(name, (filters, self.shape(x)[1], kernel, kernel))
        return self.add(name, layers.Conv2d(**options), x, weight, self.bias(name, filters))

    def grow(
        self, name: str, x: str, filters: int, size: Shape, stride: int
    ) -> tuple[layers.ConvTranspose2d, str, str]:
        """A branch for `blocks.conv_transpose`, which enlarges x to this size."""
        _, channels, rows, columns = self.shape(x)
        kernel = 2 * stride - 1
        extra = size[0] - 1 - (rows - 1) * stride, size[1] - 1 - (columns - 1) * stride
        fans = channels * (kernel / stride) ** 2, filters * kernel**2
        weight = self.weight(name, (channels, filters, kernel, kernel), fans)
        return layers.ConvTranspose2d(stride, stride - 1, extra), x, weight

    def batch_norm(self, name: str, x: str) -> str:
        ones = np.ones(self.shape(x)[1])
        starts = {"weight": ones, "bias": 0 * ones, "running_mean": 0 * ones, "running_var": ones}
        params = (self.param(f"{name}.{part}", value.copy()) for part, value in starts.items())
        return self.add(name, layers.BatchNorm(), x, *params)

    def layer_norm(self, name: str, x: str) -> str:
        width = self.shape(x)[-1]
        weight = self.param(f"{name}.weight", np.ones(width))
        return self.add(name, layers.LayerNorm(), x, weight, self.bias(name, width))

    def classify(self, x: str) -> None:
        scores = self.linear("scores", x, self.classes)
        self.add("loss", layers.SoftmaxCrossEntropy(), scores, "label", loss_weight=1.0)
