"""Whole networks: python -m tests.benchmarks.networks [lenet] [resnet]

It exits with 1 if a target is missed.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import refimpl
from refimpl.training import Data, Setup, Trainer
from tests.peers import resnet

# In a process of its own, with no PyTorch. Unlike ru_maxrss, VmHWM starts afresh at exec.
MEMORY = """
import sys, numpy as np, refimpl
run = refimpl.load_onnx(sys.argv[1]).forward({"x": np.load(sys.argv[2])})
run.backward({"y": np.ones((1, 1000))}, wrt=["x"])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def lenet():
    began, trainer = time.perf_counter(), Trainer(Setup.of("lenet"), Data.load())
    for _ in range(trainer.model.steps):
        trainer.step()
    accuracy = trainer.evaluate()
    print(f"LeNet: {accuracy:.1%} held out (target 80%), in {time.perf_counter() - began:.0f} s")
    return accuracy >= 0.8


def resnet18():
    model, image = resnet.Pretrained(), resnet.normalized("cat")
    with tempfile.TemporaryDirectory() as folder:
        path = resnet.export(model, image, Path(folder, "resnet.onnx"))
        np.save(Path(folder, "x.npy"), image)
        command = [sys.executable, "-c", MEMORY, path, Path(folder, "x.npy")]
        megabytes = int(subprocess.check_output(command)) * 1024 / 1e6
        net = refimpl.load_onnx(path)
    dy = np.random.default_rng(0).normal(size=(1, 1000)).astype(np.float32)

    def ours():
        run = net.forward({"x": image})
        run.backward({"y": dy}, wrt=["x"])
        return run.blobs["fc.weight"].diff

    def theirs():
        model.zero_grad()
        model(torch.from_numpy(image).requires_grad_()).backward(torch.from_numpy(dy))
        return model.fc.weight.grad.numpy()

    np.testing.assert_allclose(ours(), theirs(), atol=1e-3)
    times = np.array([[_seconds(each) for each in (ours, theirs)] for _ in range(15)])
    mine, pytorch = np.median(times, axis=0)
    print(
        f"ResNet-18, one image, both passes, {torch.get_num_threads()} threads: {mine:.3f} s, "
        f"{mine / pytorch:.2f} of PyTorch's time, {megabytes:.0f} MB (target 1,000)"
    )
    return megabytes < 1000


def _seconds(function):
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


if __name__ == "__main__":
    parts = {"lenet": lenet, "resnet": resnet18}
    met = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(0 if all(met) else 1)
