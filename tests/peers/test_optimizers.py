import numpy as np
import pytest
import torch

import refimpl
from tests.support.nets import tangled


@pytest.mark.parametrize(
    ("kind", "settings"), [("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adam", {"eps": 1e-3})]
)
def test_steps_are_pytorchs_while_the_rate_changes(kind, settings):
    net, inputs = tangled()
    tensors = {name: torch.tensor(value) for name, value in net.params.items()}
    ours = getattr(refimpl, kind)(net, 0.01, weight_decay=0.1, **settings)
    theirs = getattr(torch.optim, kind)(tensors.values(), 0.01, weight_decay=0.1, **settings)
    for step in range(1, 8):
        ours.lr = theirs.param_groups[0]["lr"] = 0.01 / step
        run = net.forward(inputs)
        run.backward()
        for name, gradient in run.gradients.items():
            tensors[name].grad = torch.tensor(gradient)
        ours.step(run)
        theirs.step()
    for name, tensor in tensors.items():
        np.testing.assert_allclose(net.params[name], tensor.numpy(), rtol=1e-12)
