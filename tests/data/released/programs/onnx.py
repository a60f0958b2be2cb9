import numpy as np
import refimpl

net = refimpl.load_onnx("resnet18.onnx")
assert (net.inputs, net.outputs) == (("x",), ("y",))  # the model's own names
run = net.forward({"x": np.float32(refimpl.data.photograph("cat")[None] / 127.5 - 1)})
run.backward({"y": np.eye(1, 1000, 285)}, wrt=["x"])  # the gradient of one class
assert run.blobs["x"].diff.any() and run.blobs["layer1.0.conv1.weight"].diff.any()
