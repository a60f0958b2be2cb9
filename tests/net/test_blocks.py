"""PaddlePaddle's composite layers, and the check of a whole net."""

import numpy as np
import pytest

import refimpl
from refimpl import layers
from refimpl.faults import find_fault
from refimpl.net import blocks
from refimpl.training.cases import open_net, plant
from tests.support.nets import assert_end_to_end, three_branches


@pytest.mark.parametrize("bias", [np.array([-5.0]), -np.arange(25.0).reshape(1, 5, 5) / 3])
def test_branches_are_summed_then_one_bias_then_the_activation(bias):
    total = sum(np.outer(r, r) for r in ([1] * 5, [1, 2, 2, 2, 1], [1, 1, 2, 1, 1])) + bias
    for activation, expected in ((None, total), (layers.Tanh(), np.tanh(total))):
        net = three_branches(bias, activation)
        np.testing.assert_allclose(net.forward({}).blobs["up"].data.ravel(), expected.ravel())
    net.add("loss", layers.Mul(), "up", "up", loss_weight=1)
    assert_end_to_end(net, {}, list(net.params))


def test_a_branch_of_another_size_is_refused_even_if_it_would_broadcast():
    net = three_branches(np.zeros(1))
    net.params["wa"] = np.ones((1, 1, 1, 1))
    with pytest.raises(
        refimpl.InputError, match=r"node 'up/sum1'.*\(1, 1, 1, 1\) and \(1, 1, 5, 5\)"
    ):
        net.forward({})


def test_sequence_max_then_bias_then_activation():
    net = refimpl.Net({"bias": [-4.0]})
    blocks.sequence_max(net, "y", "x", "starts", "bias", layers.ReLU())
    blocks.sequence_max(net, "at", "x", "starts", "bias", layers.ReLU(), layers.SequenceMax(True))
    run = net.forward({"x": [[1], [3], [9], [5]], "starts": [0, 2, 4]})
    run.backward({"y": [[10], [20]]}, wrt=["x"])
    assert (run.blobs["y"].data.tolist(), run.blobs["at"].data.tolist()) == ([[0], [5]], [[1], [2]])
    assert (run.blobs["x"].diff.ravel().tolist(), run.blobs["bias"].diff) == ([0, 0, 20, 0], [20])


@pytest.mark.parametrize(
    ("model", "fault", "node"),
    [("lenet", "conv_flipped_dweight", "conv2"), ("heatmap", "heatmap_scale", "loss")],
)
def test_the_check_of_a_net_names_the_node_at_fault_and_no_other(model, fault, node):
    subject = open_net(model)
    assert plant(subject.net, find_fault(fault)) == node
    report = refimpl.check_net(subject.net, subject.inputs(2), max_elements=100)
    assert (report.verdict, report.wrong, bool(report)) == ("fail", (node,), False)
    assert [name for name, each in report.nodes.items() if not each] == [node]
    assert f"At fault: {node}." in str(report)
    assert report.to_dict()["nodes"][node]["cause"] == find_fault(fault).cause


def test_a_large_node_is_checked_on_a_corner():
    rng = np.random.default_rng(0)
    net = refimpl.Net({"w": rng.normal(size=(96, 32, 3, 3))})
    net.add("conv", find_fault("conv_flipped_dweight").plant(layers.Conv2d(groups=2)), "x", "w")
    report = refimpl.check_net(net, {"x": rng.normal(size=(1, 64, 50, 40))}, corner=30_000)
    assert (report.wrong, report.nodes["conv"].cause) == (("conv",), "flipped")
    assert "checked on a corner of the inputs: (1, 64, 12, 20), (24, 32, 3, 3)" in str(report)
