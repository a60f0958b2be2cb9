"""Steps, modes and starting weights. tests/peers holds the optimizers to PyTorch's."""

import numpy as np
import pytest

import refimpl
from refimpl import layers
from refimpl.net import initialize
from tests.support.nets import assert_same, stateful, tangled, train


def test_adams_first_step_is_lr_against_the_sign():
    net, inputs = tangled(frozen=["b"])
    before, run = dict(net.params), net.forward(inputs)
    run.backward()
    refimpl.Adam(net, lr=0.01, weight_decay=0).step(run)
    np.testing.assert_allclose(before["w"] - net.params["w"], 0.01 * np.sign(run.blobs["w"].diff))
    assert (net.params["b"] is before["b"], net.params["unused"] is before["unused"]) == (
        True,
        True,
    )


def test_statistics_change_in_step_alone_and_get_no_decay():
    net, inputs = stateful()
    run = net.forward(inputs)
    run.backward()
    assert_same(net.params, stateful()[0].params)
    refimpl.SGD(net, lr=0.5, weight_decay=0.5).step(run)
    seen = run.blobs["linear"].data
    np.testing.assert_allclose(net.params["mean"], 0.1 * seen.mean(0))
    np.testing.assert_allclose(net.params["var"], 0.9 + 0.1 * seen.var(0, ddof=1))


def test_nodes_that_share_statistics_update_them_in_turn():
    net = refimpl.Net({"mean": [0.0], "var": [1.0]})
    for name in "ab":
        net.add(f"norm_{name}", layers.BatchNorm(momentum=0.5), name, None, None, "mean", "var")
    run = net.forward({"a": [[7], [9]], "b": [[1], [3]]})
    run.backward({})
    refimpl.SGD(net, lr=1).step(run)
    assert net.params["mean"].tolist() == [8 / 4 + 2 / 2]


def test_evaluation_uses_the_running_statistics_and_drops_nothing():
    net, inputs = stateful()
    params = train(refimpl.SGD(net, 0.1), inputs, 3)
    run = net.forward(inputs, training=False)
    standard = (inputs["x"] @ params["w"].T - params["mean"]) / np.sqrt(params["var"] + 1e-5)
    np.testing.assert_allclose(run.blobs["drop"].data, standard * params["gain"])


def test_a_mask_depends_on_the_seed_the_step_the_node_and_the_rank():
    def mask(seed=0, steps=0, name="drop", rank=None):
        net = refimpl.Net(seed=seed)
        net.steps = steps
        net.add(name, layers.Dropout(0.25), "x")
        run = net.forward({"x": np.ones(4000)}, rank=rank)
        run.backward({name: np.ones(4000)}, wrt=["x"])
        np.testing.assert_array_equal(run.blobs["x"].diff, run.blobs[name].data)
        return run.blobs[name].data != 0

    assert (mask() == mask()).all()
    assert mask().mean() == pytest.approx(0.75, abs=0.03)
    for other in (mask(seed=1), mask(steps=1), mask(name="other"), mask(rank=1)):
        assert (mask() == other).mean() == pytest.approx(0.625, abs=0.04)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_parameter_keeps_its_dtype_even_with_no_axes(dtype):
    net = refimpl.Net({"gain": np.array(2, dtype)})
    net.add("loss", layers.Mul(), "gain", "x", loss_weight=1)
    gain = train(refimpl.SGD(net, 0.25, momentum=0.5), {"x": np.ones(2)}, 2)["gain"]
    np.testing.assert_array_equal(gain, np.array(2 - 0.5 - 0.75, dtype), strict=True)
    assert isinstance(gain, np.ndarray)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda net, run: refimpl.SGD(net, -1), "SGD: lr must be a number, at least 0, but is -1"),
        (lambda net, run: refimpl.SGD(net, 1, momentum=1), "momentum .* less than 1"),
        (lambda net, run: refimpl.Adam(net, float("nan")), "Adam: lr"),
        (lambda net, run: refimpl.Adam(net.params), "takes the net first"),
        (lambda net, run: refimpl.SGD(net, 1).step(run), r"call run.backward\(\)"),
        (lambda net, run: refimpl.SGD(tangled()[0], 1).step(run), "another net"),
    ],
)
def test_mistakes(mistake, message):
    net, inputs = tangled()
    with pytest.raises(refimpl.RefimplError, match=message):
        mistake(net, net.forward(inputs))


@pytest.mark.parametrize(
    ("scheme", "layer", "least", "most"),
    [
        ("he", layers.ReLU(), 0.4, 2.5),
        ("glorot", layers.Tanh(), 0.15, 0.5),
        ("small", layers.Tanh(), 0, 1e-4),
        ("large", layers.ReLU(), 1e4, np.inf),
    ],
)
def test_the_size_of_a_signal_after_ten_layers(scheme, layer, least, most):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 200))
    for _ in range(10):
        x = layer.forward(x @ initialize((200, 200), scheme, rng).T).output
    assert least < np.sqrt(np.mean(x**2)) < most
