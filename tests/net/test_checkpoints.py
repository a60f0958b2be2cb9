"""The format refimpl-checkpoint/1."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import refimpl
from refimpl import Checkpoint, layers
from refimpl.faults import find_fault
from refimpl.net import ModelFileError
from tests.support.nets import assert_same, stateful, three_branches, train

SAMPLES = Path(__file__).parents[1] / "data" / "checkpoints"
OPTIMIZERS = [lambda net: refimpl.SGD(net, 0.1, 0.9, 0.01), lambda net: refimpl.Adam(net, 0.01)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.safetensors"


@pytest.mark.parametrize("make", OPTIMIZERS)
def test_resumed_training_gives_the_weights_of_an_unbroken_run(make, path):
    net, inputs = stateful(seed=5)
    net.frozen.add("gain")
    optimizer = make(net)
    train(optimizer, inputs, 3)
    Checkpoint(net, optimizer, {"by": "é"}).save(path)
    loaded = Checkpoint.load(path)
    assert (loaded.net.nodes, loaded.notes) == (net.nodes, {"by": "é"})
    assert_same(train(loaded.optimizer, inputs, 3), train(optimizer, inputs, 3))


def test_blocks_ranks_odd_options_and_transposed_weights_survive(path):
    net = three_branches(np.zeros(1))
    net.params["view"] = np.arange(6.0).reshape(2, 3).T
    net.add("pad", layers.Pad((1, 2), -np.inf), "view", ranks=[0, 2], loss_weight=3)
    Checkpoint(net).save(path)
    loaded = Checkpoint.load(path)
    assert (loaded.net.nodes, loaded.optimizer) == (net.nodes, None)
    assert_same(loaded.net.params, net.params)


def test_the_released_samples_open_and_go_on_training():
    sample = Checkpoint.load(SAMPLES / "version-1.safetensors")
    net, inputs = stateful()
    expected = train(OPTIMIZERS[1](net), inputs, 5)
    for name, value in train(sample.optimizer, inputs, 2).items():
        np.testing.assert_allclose(value, expected[name], rtol=1e-9)

    imported = Checkpoint.load(SAMPLES / "version-1-onnx.safetensors").net
    y = imported.forward({"x": np.ones((5, 2, 2), np.float32)}).blobs["y"].data
    assert y.tolist() == [[6, 22]] * 5


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    Checkpoint(stateful()[0]).save(path)
    before = path.read_bytes()

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ModelFileError, match="cannot be written: No space"):
        Checkpoint(refimpl.Net()).save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_layer_that_would_not_come_back_as_itself_is_refused(path):
    net = refimpl.Net()
    net.add("conv", find_fault("conv_flipped_dweight").plant(layers.Conv2d()), "x", "w")
    with pytest.raises(ModelFileError, match=r"node 'conv': only the layers in refimpl\.LAYERS"):
        Checkpoint(net).save(path)


def in_graph(old, new):
    return lambda metadata, _: metadata.update(graph=metadata["graph"].replace(old, new))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m, t: m.update(format="refimpl-checkpoint/2"), "this release reads .* Upgrade"),
        (lambda m, t: m.update(format="refimpl-case/1"), "seems to be a case file"),
        (lambda m, t: m.clear(), "seems to be weights with no graph"),
        (lambda m, t: m.update(graph="{"), "damaged"),
        (lambda m, t: m.update(graph="[]"), "damaged"),
        (lambda m, t: m.update(optimizer=json.dumps({"type": "os.system"})), "damaged"),
        (lambda m, t: t.pop("param.w"), "damaged .*'w'"),
        (lambda m, t: t.update({"mean.w": np.ones(2)}), "the mean of 'w' has shape"),
        (in_graph('"Dropout"', '"LibProcess"'), "node 'drop': there is no layer 'LibProcess'"),
        (in_graph("0.3", "3"), "node 'drop': Dropout: p must be"),
        (in_graph('["x", "w"]', '["drop", "w"]'), "cycle"),
    ],
)
def test_a_damaged_checkpoint_gets_a_clear_error(damage, message, path):
    with safe_open(SAMPLES / "version-1.safetensors", "np") as file:
        metadata = file.metadata()
    tensors = load_file(SAMPLES / "version-1.safetensors")
    damage(metadata, tensors)
    save_file(tensors, path, metadata or None)
    with pytest.raises(refimpl.RefimplError, match=f"net.safetensors: .*{message}"):
        Checkpoint.load(path)


@pytest.mark.parametrize("kept", [0, 5, 200, -1])
def test_a_file_that_is_cut_short(kept, path):
    path.write_bytes((SAMPLES / "version-1.safetensors").read_bytes()[:kept])
    with pytest.raises(ModelFileError, match="cannot be read as a safetensors file"):
        Checkpoint.load(path)
