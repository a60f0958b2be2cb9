"""Whole nets for `refimpl bench`, with random weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from refimpl import layers
from refimpl.core import Array, Shape
from refimpl.net import SGD
from refimpl.training import MODELS
from refimpl.training.sketch import Sketch

from .task import Answer, Arrays, Task


@dataclass(frozen=True)
class Network:
    name: str
    draw: Callable[[Sketch], None]
    activation: str
    images: Shape
    classes: int
    lr: float = 0  # with a learning rate, a step of SGD is timed too

    def task(self, dtype: str, times: int = 1) -> Task:
        rng, batch = np.random.default_rng(0), self.images[0] * times
        image = rng.standard_normal((batch, *self.images[1:]), np.float32).astype(dtype)
        data = {"image": image, "label": rng.integers(self.classes, size=batch)}
        sketch = Sketch(data, self.classes, "lecun", self.activation, dtype, seed=0)
        self.draw(sketch)
        net, names = sketch.net, list(sketch.net.params)
        optimizer = SGD(net, self.lr, MOMENTUM)

        def forward(inputs: Arrays, backend: str) -> Answer:
            net.params = dict(zip(names, inputs, strict=False))  # every call starts alike
            run = net.forward(dict(zip(data, inputs[len(names) :], strict=True)), backend, True)

            def backward(dloss: Array) -> Arrays:
                run.backward({"loss": dloss})
                if self.lr:
                    optimizer.step(run)
                return [(run.gradients or {}).get(name) for name in (*names, *data)]

            return Answer([run.blobs["loss"].data], [], backward)

        inputs = [*net.params.values(), *data.values()]
        return Task(net, inputs, [np.ones((), dtype)], forward, self.lr)


MOMENTUM = 0.9


def resnet18(s: Sketch) -> None:
    """With BatchNorm in evaluation mode, as when one image goes through a trained net."""

    def conv(name: str, x: str, sides: tuple[int, int], kernel: int, stride: int = 1) -> str:
        weight = s.weight(name, (sides[1], sides[0], kernel, kernel))
        x = s.add(name, layers.Conv2d(stride, padding=kernel // 2), x, weight)
        starts = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}
        vectors = [s.param(f"{name}/norm.{k}", np.full(sides[1], v)) for k, v in starts.items()]
        return s.add(f"{name}/norm", layers.BatchNorm(training=False), x, *vectors)

    x = s.activate("stem", conv("stem", "image", (3, 64), 7, stride=2))
    x, channels = s.add("pool", layers.MaxPool2d(3, 2, 1), x), 64
    for block, filters in enumerate((64, 64, 128, 128, 256, 256, 512, 512)):
        sides, stride = (channels, filters), filters // channels
        y = s.activate(f"{block}a", conv(f"conv{block}a", x, sides, 3, stride))
        y = conv(f"conv{block}b", y, (filters, filters), 3)
        shortcut = conv(f"shortcut{block}", x, sides, 1, stride) if stride > 1 else x
        x, channels = s.activate(block, s.add(f"sum{block}", layers.Add(), y, shortcut)), filters
    s.classify(s.add("flat", layers.Flatten(), s.add("mean", layers.GlobalAvgPool2d(), x)))


def networks() -> list[Network]:
    lenet = MODELS["lenet"]
    return [
        Network("LeNet, a step of SGD on 64 images", lenet.draw, "tanh", (64, 1, 28, 28), 10, 0.01),
        Network("ResNet-18, one 224×224 image", resnet18, "relu", (1, 3, 224, 224), 1000),
    ]
