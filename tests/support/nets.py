"""Small nets that several tests share."""

import numpy as np

import refimpl
from refimpl import layers
from refimpl.net import blocks


def tangled(**how):
    """Fan-out, a weight used twice, a blob read twice by one node, and three weighted losses."""
    rng = np.random.default_rng(0)
    shapes = {"w": (4, 4), "b": (4,), "head": (3, 4), "unused": (2,)}
    net = refimpl.Net({name: rng.normal(size=shape) for name, shape in shapes.items()}, **how)
    net.add("first", layers.Linear(), "x", "w", "b")
    net.add("tanh", layers.Tanh(), "first", loss_weight=-0.25)
    net.add("second", layers.Linear(), "tanh", "w", None)
    net.add("square", layers.Mul(), "second", "second")
    net.add("scores", layers.Linear(), "square", "head")
    net.add("surprise", layers.SoftmaxCrossEntropy(), "scores", "label", loss_weight=1.0)
    net.add("distance", layers.EuclideanLoss(), "second", "x", loss_weight=0.5)
    net.add("aside", layers.Sigmoid(), "first")
    return net, {"x": rng.normal(size=(5, 4)), "label": rng.integers(3, size=5)}


def stateful(seed=0):
    """With running statistics and dropout."""
    rng = np.random.default_rng(1)
    params = {"w": rng.normal(size=(6, 4)), "head": rng.normal(size=(3, 6))}
    params |= {"gain": np.ones(6), "mean": np.zeros(6), "var": np.ones(6)}
    net = refimpl.Net(params, seed=seed)
    net.add("linear", layers.Linear(), "x", "w")
    net.add("norm", layers.BatchNorm(), "linear", "gain", None, "mean", "var")
    net.add("drop", layers.Dropout(0.3), "norm")
    net.add("scores", layers.Linear(), "drop", "head")
    net.add("loss", layers.SoftmaxCrossEntropy(), "scores", "label", loss_weight=1.0)
    return net, {"x": rng.normal(size=(8, 4)), "label": rng.integers(3, size=8)}


def three_branches(bias, activation=None, stride=2):
    """PaddlePaddle's own test values: with ones, each branch is a known row's outer square."""
    shapes = {"a": 1, "wa": 5, "b": 2, "wb": 4, "c": 2, "wc": 3}
    net = refimpl.Net({name: np.ones((1, 1, n, n)) for name, n in shapes.items()} | {"bias": bias})
    plain, strided = layers.ConvTranspose2d(), layers.ConvTranspose2d(stride)
    branches = [(plain, "a", "wa"), (plain, "b", "wb"), (strided, "c", "wc")]
    assert blocks.conv_transpose(net, "up", branches, "bias", activation) == "up"
    return net


def train(optimizer, inputs, steps):
    for _ in range(steps):
        run = optimizer.net.forward(inputs)
        run.backward()
        optimizer.step(run)
    return optimizer.net.params


def assert_end_to_end(net, inputs, names):
    """The net's own gradients of its loss pass the checker."""

    def run(values):
        net.params |= {n: v for n, v in zip(names, values, strict=True) if n in net.params}
        fed = {n: v for n, v in zip(names, values, strict=True) if n not in net.params}
        return net.forward(inputs | fed)

    def backward(g, *values):
        ran = run(values)
        ran.backward(wrt=names)
        return [g * ran.blobs[name].diff for name in names]

    start = [(net.params | inputs)[name] for name in names]
    refimpl.assert_gradients(lambda *values: np.array(run(values).loss), backward, start)


def assert_same(params, others):
    assert list(params) == list(others)
    for name, value in params.items():
        np.testing.assert_array_equal(value, others[name], err_msg=name, strict=True)
