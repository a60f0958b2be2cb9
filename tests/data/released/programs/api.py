import numpy as np
import refimpl
from refimpl import layers

case = layers.Conv2d.example(seed=0, stride=2)  # small and legible: .layer, .inputs, .grad_outputs
run = case.layer.forward(*case.inputs, backend="loops")
dx, dweight, dbias = run.backward(*case.grad_outputs)
assert run.backward(*case.grad_outputs, propagate_down=(False, True, True))[0] is None
assert refimpl.LAYERS["Conv2d"] is refimpl.LAYERS.find("conv2d") is layers.Conv2d

with refimpl.mode("loops", strict=True):  # for this thread or task
    assert layers.Tanh().forward([0.5]).backend == "loops"
