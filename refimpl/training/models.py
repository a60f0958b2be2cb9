"""The built-in models. Each is a function that draws its net on a `Sketch`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from refimpl import layers
from refimpl.layers.crf.demo import starting_parameters
from refimpl.net import blocks

from .sketch import Sketch
from .tasks import CLASSIFY, CLASSIFY_ROWS, COPY, LOCATE, SEGMENT, Task


@dataclass(frozen=True)
class Model:
    """A net, its task, and the settings that train it well."""

    draw: Callable[[Sketch], None]
    task: Task
    steps: int
    half_life: int  # of the learning rate, in steps
    activation: str = "relu"
    init: str = "he"
    optimizer: str = "adam"
    lr: float = 0.003
    batch_size: int = 32

    @property
    def summary(self) -> str:
        return " ".join((inspect.getdoc(self.draw) or "").split())


def lenet(s: Sketch) -> None:
    """LeNet, with tanh, local response normalization, and max and average pooling."""
    x = s.activate(1, s.conv("conv1", "image", 8, 5, padding=2))
    x = s.add("norm1", layers.LocalResponseNorm(3, alpha=0.5), x)
    x = s.add("pool1", layers.MaxPool2d(2), x)
    x = s.activate(2, s.conv("conv2", x, 16, 5))
    x = s.add("pool2", layers.AvgPool2d(2), x)
    s.classify(s.activate(3, s.linear("hidden", s.add("flat", layers.Flatten(), x), 64)))


def convnet(s: Sketch) -> None:
    """Two convolutions, with batch normalization and dropout."""
    x = "image"
    for i, filters in ((1, 24), (2, 48)):
        x = s.add(f"pool{i}", layers.MaxPool2d(2), s.conv(f"conv{i}", x, filters, 3, padding=1))
        x = s.activate(i, s.batch_norm(f"norm{i}", x))
    x = s.activate(3, s.linear("hidden", s.add("flat", layers.Flatten(), x), 128))
    s.classify(s.add("dropout", layers.Dropout(0.2), x))


def autoencoder(s: Sketch) -> None:
    """Squeezes an image to a quarter of its numbers, and grows it again by transposed
    convolutions."""
    _, channels, *size = s.shape("image")
    half = s.activate(1, s.conv("conv1", "image", 16, 3, stride=2, padding=1))
    code = s.conv("code", half, 4 * channels, 3, stride=2, padding=1)
    branch = s.grow("grow1", code, 16, s.shape(half)[2:], stride=2)
    x = blocks.conv_transpose(s.net, "grow1", [branch], s.bias("grow1", 16), s.activation)
    branch = s.grow("copy", x, channels, tuple(size), stride=2)
    unshared = s.bias("copy", channels, *size)  # it learns the mean image
    blocks.conv_transpose(s.net, "copy", [branch], unshared, layers.Sigmoid())
    s.add("loss", layers.EuclideanLoss(), "copy", "image", loss_weight=1.0)


def heatmap(s: Sketch) -> None:
    """Finds a small image on a noisy ground, as a heatmap summed from a fine and a coarse view."""
    size = s.shape("image")[2:]
    fine = s.activate(1, s.conv("conv1", "image", 8, 5, stride=2, padding=2))
    x = s.activate(2, s.conv("conv2", fine, 16, 3, stride=2, padding=1))
    coarse = s.activate(3, s.conv("conv3", x, 16, 5, padding=2))
    branches = [
        s.grow("fine", fine, 1, size, stride=2),
        s.grow("coarse", coarse, 1, size, stride=4),
    ]
    blocks.conv_transpose(s.net, "heatmap", branches, s.bias("heatmap", 1))
    s.add("loss", layers.HeatmapLoss(), "heatmap", "target", loss_weight=1.0)


def segmenter(s: Sketch) -> None:
    """Tells object from ground in a noisy image, pixel by pixel, and ends in the CRF."""
    unary = s.conv("unary", s.activate(1, s.conv("conv1", "image", 8, 3, padding=1)), 2, 1)
    compatibility = s.param("crf.compatibility", 1 - np.eye(2))
    pairwise = s.param("crf.pairwise", starting_parameters("bilateral", s.shape("image")[1])[0])
    s.add("scores", layers.MultiStageCRF(3, 2), "image", unary, None, compatibility, pairwise)
    s.add("loss", layers.SoftmaxCrossEntropy(), "scores", "label", loss_weight=1.0)


def sequences(s: Sketch) -> None:
    """Classifies ragged sequences: the rows of an image that are not blank."""
    x = s.activate(1, s.linear("row1", "rows", 96))
    x = s.add("row2", layers.Linear(), x, s.weight("row2", (96, 96)))
    s.classify(blocks.sequence_max(s.net, "pool", x, "starts", s.bias("pool", 96), s.activation))


def transformer(s: Sketch) -> None:
    """One transformer block with four heads, on patches of 7×7 pixels."""
    width, heads = 48, 4
    patches = s.conv("patches", "image", width, 7, stride=7)
    x = s.add("flat", layers.Flatten(2), patches)
    x = s.add("tokens", layers.Transpose((0, 2, 1)), x)
    tokens = s.shape(x)[1]
    x = s.add("placed", layers.Add(), x, s.weight("places", (tokens, width), fans=(8, 8)))

    def by_head(name: str, x: str) -> str:
        split = layers.Reshape((-1, tokens, heads, width // heads))
        x = s.add(f"{name}/split", split, s.linear(name, x, width))
        return s.add(f"{name}/heads", layers.Transpose((0, 2, 1, 3)), x)

    normed = s.layer_norm("norm1", x)
    y = s.add("attention", layers.Attention(), *(by_head(name, normed) for name in "qkv"))
    y = s.add("attention/tokens", layers.Transpose((0, 2, 1, 3)), y)
    y = s.add("attention/joined", layers.Reshape((-1, tokens, width)), y)
    x = s.add("residual1", layers.Add(), x, s.linear("mix", y, width))
    y = s.activate(1, s.linear("widen", s.layer_norm("norm2", x), 2 * width))
    x = s.add("residual2", layers.Add(), x, s.linear("narrow", y, width))
    s.classify(s.add("mean", layers.Mean(1), s.layer_norm("norm3", x)))


def deep_tanh(s: Sketch) -> None:
    """Twelve tanh layers. With small initial weights, gradients vanish: try glorot, and large."""
    x = s.add("flat", layers.Flatten(), "image")
    for i in range(1, 13):
        x = s.activate(i, s.linear(f"linear{i}", x, 64))
    s.classify(x)


def two_heads(s: Sketch) -> None:
    """A classifier with a second head that redraws the image. Under MPI, only rank 0 runs it."""
    flat = s.add("flat", layers.Flatten(), "image")
    trunk = s.activate(1, s.linear("trunk", flat, 128))
    s.classify(trunk)
    copy = s.linear("copy", trunk, s.shape(flat)[1], ranks=[0])
    s.add("copy_loss", layers.EuclideanLoss(), copy, flat, loss_weight=0.01, ranks=[0])


MODELS = {
    "lenet": Model(lenet, CLASSIFY, 1000, 400, "tanh", "glorot", "sgd", 0.05),
    "convnet": Model(convnet, CLASSIFY, 3000, 800, lr=0.002, batch_size=64),
    "autoencoder": Model(autoencoder, COPY, 600, 400, lr=0.005),
    "heatmap": Model(heatmap, LOCATE, 600, 400, init="lecun"),
    "segmenter": Model(segmenter, SEGMENT, 300, 200, lr=0.01, batch_size=16),
    "sequences": Model(sequences, CLASSIFY_ROWS, 1500, 700),
    "transformer": Model(transformer, CLASSIFY, 1500, 600, "gelu", "glorot"),
    "deep-tanh": Model(deep_tanh, CLASSIFY, 600, 400, "tanh", "small", "sgd", 0.01),
    "two-heads": Model(two_heads, CLASSIFY, 1000, 400),
}
