"""Twenty steps of real Caffe."""

from pathlib import Path

import numpy as np

import refimpl
from refimpl import layers

RECORDED = dict(np.load(Path(__file__).parents[1] / "data" / "caffe-net" / "run.npz"))


def caffe_net():
    initial = {k.removeprefix("initial_"): a for k, a in RECORDED.items() if "initial" in k}
    net = refimpl.Net(initial)

    def weighted(name, layer, x):
        net.add(name, layer, x, f"{name}_0", f"{name}_1")

    weighted("conv1", layers.Conv2d(padding=1), "data")
    net.add("tanh1", layers.Tanh(), "conv1")
    net.add("norm1", layers.LocalResponseNorm(3, alpha=0.5), "tanh1")
    net.add("pool1", layers.MaxPool2d(3, 2, ceil_mode=True), "norm1")
    weighted("conv2a", layers.Conv2d(padding=1), "pool1")
    weighted("conv2b", layers.Conv2d(), "pool1")
    net.add("sum2", layers.Add(), "conv2a", "conv2b")
    net.add("tanh2", layers.Tanh(), "sum2")
    net.add("pool2", layers.AvgPool2d(3, 2, 1, ceil_mode=True), "tanh2")
    weighted("ip1", layers.Linear(), net.add("flat", layers.Flatten(), "pool2"))
    weighted("ip2", layers.Linear(), net.add("tanh3", layers.Tanh(), "ip1"))
    net.add("loss", layers.SoftmaxCrossEntropy(), "ip2", "label", loss_weight=1.0)
    return net


def assert_recorded(value, name):
    np.testing.assert_allclose(value, RECORDED[name], rtol=0, atol=1e-5, err_msg=name)


def test_every_loss_the_first_gradients_and_the_final_weights(derived):
    net, losses = caffe_net(), []
    sgd = refimpl.SGD(net, lr=0.05, momentum=0.9, weight_decay=0.01)
    for step in range(20):
        run = net.forward({n: RECORDED[n][step % 4] for n in ("data", "label")}, derived)
        run.backward()
        for name in net.params if step == 0 else ():
            assert_recorded(run.blobs[name].diff, f"first_grad_{name}")
        losses.append(run.loss)
        sgd.step(run)
    assert_recorded(losses, "loss")
    assert len(net.params) == 10
    for name, value in net.params.items():
        assert value.dtype == np.float32
        assert_recorded(value, f"final_{name}")
