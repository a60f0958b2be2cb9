"""The graph: what backward computes, what it leaves alone, and when it says so."""

import numpy as np
import pytest

import refimpl
from refimpl import layers
from refimpl.net import Copies, GraphError
from tests.support.nets import assert_end_to_end, tangled


def test_the_loss_is_the_weighted_sum_and_gradients_add_at_fan_out():
    net, inputs = tangled()
    run = net.forward(inputs)
    data = {name: blob.data for name, blob in run.blobs.items()}
    assert run.loss == pytest.approx(
        data["surprise"] + data["distance"] / 2 - data["tanh"].sum() / 4
    )
    assert run.losses["distance"] == pytest.approx(((data["second"] - inputs["x"]) ** 2).sum() / 10)
    assert_end_to_end(net, inputs, ["w", "b", "head", "x"])


def test_further_outputs_are_numbered_and_may_go_unused():
    case = layers.LSTM.example()
    names = ["x", "h0", "c0", "weight_ih", "weight_hh", "bias"]
    net = refimpl.Net(dict(zip(names, case.inputs, strict=True)))
    net.add("tanh", layers.Tanh(), "lstm.2", loss_weight=2)  # before the node that it reads
    net.add("lstm", layers.LSTM(), *names)
    assert_end_to_end(net, {}, names)


@pytest.fixture
def flags(monkeypatch):
    """The propagate_down of each backward that runs, by layer."""
    seen, backward = [], refimpl.Run.backward

    def spy(run, *upstream, propagate_down):
        seen.append((run.layer.name, *map(int, propagate_down)))
        return backward(run, *upstream, propagate_down=propagate_down)

    monkeypatch.setattr(refimpl.Run, "backward", spy)
    return seen


def test_nothing_unwanted_is_computed(flags):
    net, inputs = tangled(frozen=["w", "b"])
    run = net.forward(inputs)
    run.backward()
    assert flags == [("SoftmaxCrossEntropy", 1, 0), ("Linear", 0, 1)]
    reached = [name for name, blob in run.blobs.items() if blob.diff is not None]
    assert reached == ["head", "tanh", "scores", "surprise", "distance"]


def test_a_frozen_weight_still_passes_the_gradient_on(flags):
    net, inputs = tangled(frozen="w")
    run = net.forward(inputs)
    run.backward()
    assert (flags[-1], "Sigmoid" in dict.fromkeys(f[0] for f in flags)) == (
        ("Linear", 0, 0, 1),
        False,
    )
    free = tangled()[0].forward(inputs)
    free.backward()
    np.testing.assert_array_equal(run.blobs["b"].diff, free.blobs["b"].diff)
    assert run.blobs["w"].diff is None


def test_seeds_replace_the_losses_and_backward_starts_afresh(flags):
    net, inputs = tangled()
    run, dy = net.forward(inputs), np.arange(20.0).reshape(5, 4)
    run.backward()
    run.backward({"first": dy}, wrt="x", params=False)
    assert flags[-1] == ("Linear", 1, 0, 0)
    np.testing.assert_allclose(run.blobs["x"].diff, dy @ net.params["w"])
    assert (run.blobs["w"].diff, run.blobs["scores"].diff, run.gradients) == (None, None, {})


def test_on_update_fires_once_when_a_gradient_is_whole_and_its_weight_is_free(flags):
    net, inputs = tangled()
    quiet = net.forward(inputs)
    quiet.backward(wrt=["x"])
    flags.clear()
    fired = []

    def spoil(name, gradient):
        fired.append((name, len(flags)))
        np.testing.assert_array_equal(gradient, quiet.blobs[name].diff)
        net.params[name][...] = np.nan

    run = net.forward(inputs)
    run.backward(wrt=["x"], on_update=spoil)
    assert fired == [("head", 3), ("w", 7), ("b", 7)]
    np.testing.assert_array_equal(run.blobs["x"].diff, quiet.blobs["x"].diff)


def test_the_callers_arrays_never_change():
    w, x, dy = np.ones((2, 2)), np.ones((3, 2)), np.ones((3, 2))
    net = refimpl.Net({"w": w})
    net.add("more", layers.Tanh(), net.add("y", layers.Linear(), "x", "w"))
    run = net.forward({"x": x})
    run.backward({"y": dy, "more": dy}, on_update=lambda name, _: net.params[name].fill(7))
    assert all((array == 1).all() for array in (w, x, dy))


def test_outputs_limits_the_work_and_the_inputs_needed():
    net, inputs = tangled()
    assert net.inputs == ("x", "label")
    run = net.forward({"x": inputs["x"]}, outputs=["tanh"])
    assert [node.name for node in run.nodes] == ["first", "tanh"]


def test_a_very_deep_net_needs_no_recursion():
    net = refimpl.Net()
    for i in reversed(range(1500)):
        net.add(f"n{i + 1}", layers.ReLU(), f"n{i}")
    run = net.forward({"n0": [2.0, -1.0]})
    run.backward({"n1500": [3, 3]}, wrt=["n0"])
    assert run.blobs["n0"].diff.tolist() == [3, 0]


def test_a_rank_bypasses_the_nodes_of_others():
    net, inputs = tangled()
    net.add("own", layers.Linear(), "tanh", "head", ranks=[1], loss_weight=1)
    assert net.forward(inputs, rank=1).loss == net.forward(inputs).loss
    assert net.forward(inputs, rank=0).loss == tangled()[0].forward(inputs).loss
    net.add("reader", layers.Tanh(), "own")
    with pytest.raises(GraphError, match="node 'reader' reads 'own', but rank 0 bypasses"):
        net.forward(inputs, rank=0)


class OnHost(refimpl.Layer):
    def forward_vectorized(self, x):
        return 2 * x

    def backward_vectorized(self, dy):
        return 2 * dy


class HalfOnHost(OnHost):
    def forward_vectorized(self, xp, x):
        return 2 * x


@pytest.mark.filterwarnings("ignore::refimpl.FallbackWarning")
@pytest.mark.parametrize(
    ("middle", "forward", "both"),
    [
        ([layers.Tanh()], (1, 0), (2, 0)),
        ([OnHost()], (2, 1), (4, 2)),
        ([OnHost(), OnHost()], (2, 1), (4, 2)),  # neighbours on the host share one trip
        ([HalfOnHost()], (1, 0), (3, 1)),
    ],
)
def test_copies_are_lazy_and_show_the_cost_of_a_fallback(middle, forward, both, cupy):
    net, blob = refimpl.Net(), "x"
    for i, layer in enumerate([layers.Tanh(), *middle, layers.Tanh()]):
        blob = net.add(f"n{i}", layer, blob)
    run, host = (net.forward({"x": np.ones(5)}, backend) for backend in ("cupy", "numpy"))
    assert run.copies == Copies(*forward, 40 * sum(forward))
    for each in (run, host):
        each.backward({blob: np.ones(5)}, wrt=["x"])
    assert run.copies == Copies(*both, 40 * sum(both))
    for _ in range(2):
        np.testing.assert_allclose(run.blobs["x"].diff, host.blobs["x"].diff)
    assert (run.blobs["x"].copies, host.copies) == (Copies(1, 1, 80), Copies())


def test_parameters_on_the_gpu_stay_there(cupy):
    (net, inputs), host = tangled(), tangled()[0]
    net.params = {name: cupy.asarray(value) for name, value in net.params.items()}
    for each, backend in ((host, "numpy"), (net, "cupy")):
        adam = refimpl.Adam(each, 0.1)
        for _ in range(2):
            run = each.forward(inputs, backend)
            run.backward()
            adam.step(run)
    assert run.blobs["w"].copies == Copies()
    np.testing.assert_allclose(net.params["w"].get(), host.params["w"])


def add(*arguments, **how):
    return lambda net, inputs: net.add(*arguments, **how) and net.forward(inputs)


def cycle(net, inputs):
    net.add("hen", layers.Add(), "egg", "x")
    net.add("egg", layers.Tanh(), "hen")
    net.forward(inputs)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (cycle, "cycle: 'hen' → 'egg' → 'hen'"),
        (add("self", layers.Tanh(), "self"), "cycle: 'self' → 'self'"),
        (add("new", layers.Tanh(), "scoers"), "node 'new' reads 'scoers'.*Did you mean scores"),
        (
            add("new", layers.Linear(), "scores", "w"),
            r"node 'new'.*Linear: weight has 4 .*\(5, 3\)",
        ),
        (add("new", layers.Linear(), "x"), "node 'new'.*Missing: weight"),
        (add("new", layers.Tanh(), "x", "w"), r"node 'new': the inputs of Tanh are \(x\)"),
        (add("new", layers.Tanh, "x"), r"node 'new'.*Write Tanh\(\)"),
        (add("new", layers.Tanh(), np.ones(2)), "node 'new': its inputs are the names of blobs"),
        (add("new", layers.Tanh(), "x", loss_weight=np.nan), "node 'new': loss_weight"),
        (add("new", layers.Tanh(), "x", ranks=[]), "node 'new': ranks"),
        (add("w", layers.Tanh(), "x"), "already a blob named 'w'"),
        (add("tanh", layers.Tanh(), "x"), "already a blob named 'tanh'"),
        (lambda net, inputs: net.forward({"x": inputs["x"]}), "node 'surprise' reads 'label'"),
        (lambda net, inputs: net.forward(inputs | {"tanh": 1}), "node 'tanh' writes"),
        (lambda net, inputs: net.forward(inputs["x"]), r"dict of arrays by name \(x, label\)"),
        (lambda net, inputs: net.forward(inputs, outputs=["score"]), "Did you mean scores"),
        (lambda net, inputs: net.frozen.add("hed") or net.forward(inputs), "Did you mean head"),
        (lambda net, inputs: net.forward(inputs).backward(wrt=["y"]), "no blob 'y'"),
        (lambda net, inputs: net.forward(inputs).backward({"tanh": [1]}), r"'tanh'.*\(5, 4\)"),
        (lambda net, inputs: refimpl.Net().forward({}).backward(), "the net has no loss"),
    ],
)
def test_a_mistake_names_the_node(mistake, message):
    with pytest.raises(refimpl.RefimplError, match=message) as caught:
        mistake(*tangled())
    assert isinstance(caught.value, ValueError)
