"""Models as PyTorch's two exporters write them, against PyTorch itself."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import refimpl
from tests.support.manual import run_py_blocks

from . import resnet


def assert_close(ours, theirs, relative, name=""):
    theirs = theirs.detach().numpy()
    assert ours.shape == theirs.shape, name
    assert np.abs(ours - theirs).max() <= relative * max(np.abs(theirs).max(), 1e-3), name


def compare(net, model, x, relative, weights=True):
    """Both passes. It returns our run."""
    given = torch.from_numpy(x)
    real = given.is_floating_point()
    model.zero_grad()
    y = model(given.requires_grad_(real))
    dy = np.random.default_rng(0).normal(size=y.shape).astype(y.detach().numpy().dtype)
    y.backward(torch.from_numpy(dy))
    run = net.forward({"x": x})
    run.backward({"y": dy}, wrt=["x"])
    assert_close(run.blobs["y"].data, y, relative)
    if real:
        assert_close(run.blobs["x"].diff, given.grad, relative)
    for name, parameter in model.named_parameters() if weights else ():
        assert_close(run.blobs[name].diff, parameter.grad, relative, name)
    return run


def test_pretrained_resnet18_matches_in_scores_and_all_gradients(tmp_path, monkeypatch):
    model, image = resnet.Pretrained(), resnet.normalized("cat")
    net = refimpl.load_onnx(resnet.export(model, image, tmp_path / "resnet18.onnx"))
    monkeypatch.chdir(tmp_path)
    run_py_blocks("onnx.md")
    assert sum(node.layer.name == "BatchNorm" for node in net.nodes.values()) == 20
    scores = net.forward({"x": image}).blobs["y"].data
    assert scores.dtype == np.float32
    assert_close(scores, model(torch.from_numpy(image)), 1e-5)
    assert 281 <= scores.argmax() <= 285  # ImageNet's cats
    # Both sides have our wiring. These are from a ResNet-18 that was written in PyTorch's modules.
    recorded = {285: 3.5406, 281: -1.8792, 282: -2.3955, 287: -2.6049, 769: -5.37}
    np.testing.assert_allclose(scores[0, list(recorded)], list(recorded.values()), atol=1e-3)
    # In float32 a ReLU's input may round to either side of 0, so gradients are compared in float64.
    both = np.concatenate([image, resnet.normalized("astronaut")]).astype(np.float64)
    # In a flat patch, rounding would decide which of a pooling's equal pixels wins.
    both += np.random.default_rng(0).normal(0, 1e-3, both.shape)
    for i, node in enumerate(model.double().nodes):
        if "eps" in node.layer.options:  # as the file has it
            model.nodes[i] = replace(node, layer=replace(node.layer, eps=float(np.float32(1e-5))))
    compare(net, model, both, 1e-10)


def test_equal_weights_of_a_fresh_net_stay_apart(tmp_path):
    torch.manual_seed(0)
    stages = [m for _ in range(2) for m in (nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.Tanh())]
    model, x = nn.Sequential(*stages).eval(), torch.randn(2, 3, 4, 4).numpy()
    net = refimpl.load_onnx(resnet.export(model, x, tmp_path / "model.onnx"))
    compare(net, model, x, 1e-4)
    assert set(net.params) == {name for name in model.state_dict() if "num_batches" not in name}


def test_plain_numbers_are_not_weights(tmp_path):
    class Scaled(nn.Linear):
        def forward(self, x):
            return (super().forward(x) * 0.5 + 1.5) / 3 - 2

    path = resnet.export(Scaled(3, 2).eval(), np.ones((2, 3), "f"), tmp_path / "model.onnx", True)
    assert sorted(refimpl.load_onnx(path).params) == ["bias", "weight"]


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1))
        self.a, self.b = nn.Conv2d(3, 4, 4, padding="same"), nn.Conv2d(4, 6, 3, groups=2)
        self.norm, self.out = nn.BatchNorm2d(6), nn.Linear(6 * 3 * 2, 5)

    def forward(self, x):
        x = functional.leaky_relu(self.a((x - self.mean) / 0.25), 0.1)
        x = functional.max_pool2d(functional.pad(x, (1, 0, 2, 1)), 2, ceil_mode=True)
        x = functional.avg_pool2d(self.norm(self.b(x)), 3, 2, 1, count_include_pad=False)
        return self.out(functional.dropout(x.view(x.size(0), -1), training=False)).softmax(1)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(3, 4, 3, 2, 1, padding_mode="reflect")
        self.up = nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1)

    def forward(self, x):
        left, right = torch.cat([x, self.up(self.down(x).tanh())], 1)[:, 1:, ::2].chunk(2, 1)
        return (left * right.sigmoid()).mean((2, 3)).unsqueeze(1).permute(2, 0, 1)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.first = nn.Embedding(11, 8), nn.Parameter(torch.randn(1, 1, 8))
        self.block = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True)

    def forward(self, x):
        x = torch.cat([self.first.expand(x.shape[0], -1, -1), self.words(x)], 1)
        return self.block(x)[:, 0]


class Causal(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(8, 24)

    def forward(self, x):
        samples, steps, _ = x.shape
        q, k, v = self.qkv(x).reshape(samples, steps, 3, 2, 4).permute(2, 0, 3, 1, 4)
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True).flatten(1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 3, batch_first=True, bidirectional=True)

    def forward(self, x):
        y, (_, c) = self.lstm(x)
        return y[:, -1, :3] + y[:, 1, 3:] * c[1]


MODELS = {Classifier: (3, 10, 9), UNet: (3, 6, 8), Encoder: (5,), Causal: (5, 8), Recurrent: (4, 8)}


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("kind", MODELS)
def test_an_exported_model_matches_at_other_batch_sizes(kind, dynamo, tmp_path):
    torch.manual_seed(0)
    model, rng = kind().eval(), np.random.default_rng(0)
    for parameter in model.parameters():  # or the exporter merges those that are equal
        parameter.data += 0.1 * torch.randn_like(parameter)

    def batch(size):
        shape = (size, *MODELS[kind])
        return (
            rng.integers(11, size=shape) if kind is Encoder else rng.normal(size=shape).astype("f")
        )

    net = refimpl.load_onnx(resnet.export(model, batch(2), tmp_path / "model.onnx", dynamo))
    assert net.nodes
    for size in (3, 1, 3):  # the new exporter renames and merges weights
        compare(net, model, batch(size), 1e-4, weights=not dynamo)
    refimpl.Checkpoint(net).save(tmp_path / "saved")
    compare(refimpl.Checkpoint.load(tmp_path / "saved").net, model, batch(4), 1e-4, not dynamo)
