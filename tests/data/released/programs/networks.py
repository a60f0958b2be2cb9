import numpy as np
import refimpl
from refimpl import layers
from refimpl.net import initialize

images, labels = refimpl.data.fashion_mnist()
net = refimpl.Net(params={"w": initialize((10, 784), "lecun"), "b": np.zeros(10, "float32")})
net.add("flat", layers.Flatten(), "data")
net.add("scores", layers.Linear(), "flat", "w", "b")
net.add("loss", layers.SoftmaxCrossEntropy(), "scores", "label", loss_weight=1.0)

sgd = refimpl.SGD(net, lr=0.05, momentum=0.9)
for first in range(0, 5000, 50):
    batch = {"data": images[first : first + 50] / 255, "label": labels[first : first + 50]}
    run = net.forward(batch)
    run.backward()
    sgd.step(run)
assert run.loss < 1 and run.blobs["w"].diff.shape == (10, 784)

from refimpl.net import blocks

up = refimpl.Net({"w1": np.ones((3, 2, 3, 3)), "w2": np.ones((1, 2, 4, 4)), "b": np.zeros(2)})
branches = [(layers.ConvTranspose2d(stride=2), "a", "w1"), (layers.ConvTranspose2d(), "c", "w2")]
blocks.conv_transpose(up, "y", branches, bias="b", activation=layers.ReLU())
blocks.sequence_max(up, "top", "rows", "starts", bias="b", activation=layers.Tanh())
fed = {"a": np.ones((1, 3, 2, 2)), "c": np.ones((1, 1, 2, 2))}
assert up.forward(fed, outputs=["y"]).blobs["y"].shape == (1, 2, 5, 5)

report = refimpl.check_net(net, {"data": images[:2] / 255, "label": labels[:2]}, max_elements=500)
assert (report.verdict, report.wrong, list(report.nodes)) == (
    "pass",
    (),
    ["flat", "scores", "loss"],
)

refimpl.Checkpoint(net, sgd, notes={"epoch": 1}).save("net.safetensors")
loaded = refimpl.Checkpoint.load("net.safetensors")
assert (loaded.net.steps, loaded.optimizer.momentum, loaded.notes) == (100, 0.9, {"epoch": 1})
