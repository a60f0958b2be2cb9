"""ResNet-18 in PyTorch, with the parameter names of timm/resnet18.a1_in1k, and its export."""

import warnings

import numpy as np
import torch
from torch import nn

import refimpl


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


class ResNet18(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        for i, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)]):
            blocks = Block(inputs, outputs, 2 if i else 1), Block(outputs, outputs, 1)
            self.add_module(f"layer{i + 1}", nn.Sequential(*blocks))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))


def pretrained():
    """It is downloaded once, from Hugging Face."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = ResNet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model.eval()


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
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model, (torch.from_numpy(example),), path,
            input_names=["x"], output_names=["y"], dynamo=dynamo, **how,
        )  # fmt: skip
    return path
