"""The benchmark's ResNet-18 as a PyTorch module with trained weights, and exporting a module."""

import warnings

import numpy as np
import torch
from torch import nn

import refimpl
from refimpl.bench.networks import networks
from refimpl.bench.pytorch import run_nodes


class Pretrained(nn.Module):
    """It has our list of nodes, and PyTorch's arithmetic. The weights are downloaded once."""

    def __init__(self):
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        super().__init__()
        net = networks()[1].task("float32").timed
        self.nodes = [node for node in net.nodes.values() if not node.loss_weight]
        weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        assert set(net.params) == {name for name in weights if "num_batches" not in name}
        for name in net.params:
            *path, last = name.split(".")
            owner = self
            for part in path:
                if not hasattr(owner, part):
                    owner.add_module(part, nn.Module())
                owner = getattr(owner, part)
            kind = nn.Buffer if last.startswith("running") else nn.Parameter
            setattr(owner, last, kind(weights[name]))
        self.eval()

    def forward(self, x):
        weights = dict([*self.named_parameters(), *self.named_buffers()])
        return run_nodes(self.nodes, weights | {"image": x})["fc"]


def normalized(photograph):
    """A batch of one bundled photograph, scaled as ImageNet's were."""
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return ((refimpl.data.photograph(photograph) / 255 - mean) / deviation)[None].astype(np.float32)


def export(model, example, path, dynamo=False, **how):
    """With the input "x", the output "y" and a dynamic batch. The old exporter keeps BatchNorm."""
    if dynamo:
        how = {"dynamic_shapes": ({0: torch.export.Dim.DYNAMIC},), "verbose": False} | how
    else:
        how = {"dynamic_axes": {"x": {0: "batch"}}, "do_constant_folding": False} | how
    how |= {"input_names": ["x"], "output_names": ["y"], "dynamo": dynamo}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (torch.from_numpy(example),), path, **how)
    return path
