"""What each rank runs: python -m tests.mpi.ranks SCENARIO FOLDER"""

import sys
from pathlib import Path

import numpy as np

import refimpl
from refimpl import layers
from refimpl.net import DataParallel, mpi_job
from tests.support.nets import stateful, tangled

STEPS = 4


def batch(step):
    rng = np.random.default_rng(step)
    labels = rng.integers(3, size=7)
    labels[:step] = -100  # at last, all of the first shard is ignored
    return {"x": rng.normal(size=(7, 4)), "label": labels}


def shard(step, cuts, rank):
    return {name: np.split(array, cuts)[rank] for name, array in batch(step).items()}


def optimizer_of(net):
    return refimpl.SGD(net, 0.01, momentum=0.9, weight_decay=0.01)


def penalized():
    """With a loss that no sample enters, and a mean that leaves an axis."""
    net = tangled()[0]
    net.add("penalty", layers.Mul(), "w", "w", loss_weight=0.1)
    net.add("mean", layers.Mean(0), "square", loss_weight=0.2)
    return net


def two_heads(ranks):
    """The second head shares a weight with the first, so ranks finish gradients in other orders."""
    rng = np.random.default_rng(0)
    shapes = {"trunk": (4, 4), "a": (3, 4), "b": (4, 4), "shared": (4, 4)}
    net = refimpl.Net({f"w_{name}": rng.normal(size=shape) for name, shape in shapes.items()})
    net.add("trunk", layers.Tanh(), net.add("linear", layers.Linear(), "x", "w_trunk"))
    net.add("b1", layers.Linear(), "trunk", "w_shared", ranks=ranks)
    net.add("b2", layers.Linear(), "b1", "w_b", ranks=ranks)
    net.add("loss_b", layers.EuclideanLoss(), "b2", "x", loss_weight=0.3, ranks=ranks)
    net.add("a2", layers.Linear(), "a1", "w_a")
    net.add("a1", layers.Linear(), "trunk", "w_shared")
    net.add("loss_a", layers.SoftmaxCrossEntropy(), "a2", "label", loss_weight=1)
    return net


class Recording:
    """A communicator that notes when each gradient's sum starts, among the backward passes."""

    def __init__(self, comm, events):
        self._comm, self._events = comm, events

    def __getattr__(self, name):
        return getattr(self._comm, name)

    def Iallreduce(self, *arguments):
        self._events.append("sum")
        return self._comm.Iallreduce(*arguments)


def main(scenario, folder):
    with mpi_job() as comm:
        events, backward = [], refimpl.Run.backward
        refimpl.Run.backward = lambda *a, **k: events.append("backward") or backward(*a, **k)
        nets = {"heads": two_heads([1]), "statistics": stateful()[0], "far": two_heads([5])}
        net = nets.get(scenario, penalized())
        if scenario == "sum-of-means":
            net.add("total", layers.Add(), "surprise", "distance", loss_weight=1)
        if scenario == "exit" and comm.rank:
            sys.exit("no data")
        if comm.rank:  # rank 0's must win
            net.params = {name: value + 1 for name, value in net.params.items()}
        team = DataParallel(optimizer_of(net), Recording(comm, events))
        cuts = {2: [2], 3: [2, 2]}[comm.size]  # with three ranks, one has nothing
        losses = []
        for step in range(1 if scenario == "statistics" else STEPS):
            inputs = shard(step, cuts, comm.rank)
            if scenario == "bad-label" and (comm.rank, step) == (1, 2):
                inputs["label"][0] = 99
            if scenario == "own-error" and (comm.rank, step) == (0, 1):
                raise KeyError("the user's own bug")
            losses.append(team.step(inputs))
        np.savez(f"{folder}/{comm.rank}.npz", losses=losses, events=events, **net.params)
    Path(folder, f"{comm.rank}.done").touch()


if __name__ == "__main__":
    main(*sys.argv[1:])
