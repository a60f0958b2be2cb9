"""The graph alone, with no arrays: the order of its nodes, and what backward must compute."""

import graphlib
import heapq
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from refimpl.core import Layer, slots_of

from .errors import GraphError


@dataclass(frozen=True)
class Node:
    """One use of a layer. `inputs` names a blob for each of the layer's, or holds None."""

    name: str
    layer: Layer
    inputs: tuple[str | None, ...]
    loss_weight: float = 0.0
    ranks: tuple[int, ...] | None = None  # the MPI ranks that run it; None for all

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.name, *(f"{self.name}.{i}" for i in range(1, len(self.layer.outputs)))

    @property
    def reads(self) -> list[str]:
        return [blob for blob in self.inputs if blob is not None]

    @property
    def kinds(self) -> list[str]:
        """Of each input. Only the kind "float" has a gradient."""
        return [slot.kind for slot in slots_of(self.layer, len(self.inputs)).inputs]

    def reading(self, kind: str) -> list[str]:
        return [b for b, k in zip(self.inputs, self.kinds, strict=True) if b and k == kind]

    @property
    def dropped(self) -> float | None:
        """If the net must draw the layer's mask: the share of it that is false."""
        return self.layer.share_dropped() if len(self.reads) == 1 else None

    def runs_on(self, rank: int | None) -> bool:
        return rank is None or self.ranks is None or rank in self.ranks


def in_order(nodes: Sequence[Node]) -> list[Node]:
    """Each node after those that it reads, and otherwise as they were added."""
    writer = {blob: i for i, node in enumerate(nodes) for blob in node.outputs}
    sorter = graphlib.TopologicalSorter(
        {i: {writer[b] for b in node.reads if b in writer} for i, node in enumerate(nodes)}
    )
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = " → ".join(repr(nodes[i].name) for i in error.args[1])
        raise GraphError(f"these nodes form a cycle: {cycle}.") from None
    ordered: list[Node] = []
    ready: list[int] = []
    while sorter.is_active():
        for i in sorter.get_ready():
            heapq.heappush(ready, i)
        first = heapq.heappop(ready)
        ordered.append(nodes[first])
        sorter.done(first)
    return ordered


def leading_to(nodes: Sequence[Node], blobs: Iterable[str]) -> list[Node]:
    """Those of the ordered `nodes` that these blobs depend on."""
    needed, kept = set(blobs), []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(node.reads)
            kept.append(node)
    return kept[::-1]


@dataclass(frozen=True)
class Step:
    """One node's share of a backward pass."""

    node: Node
    propagate_down: tuple[bool, ...]
    completes: tuple[str, ...]  # the wanted blobs that no later step reads or adds to


def plan_backward(
    nodes: Sequence[Node], seeds: Collection[str], wanted: Collection[str]
) -> list[Step]:
    """The least work that takes gradients from the blobs `seeds` back to the blobs `wanted`."""
    # Going forward: a blob needs a gradient if it is wanted, or is made from one that needs it.
    needs, flags = set(wanted), {}
    for node in nodes:
        flags[node.name] = tuple(
            kind == "float" and blob in needs
            for blob, kind in zip(node.inputs, node.kinds, strict=True)
        )
        if any(flags[node.name]):
            needs.update(node.outputs)

    # Going back: a node has work only if a gradient reaches it.
    reached: set[str | None] = set(seeds)
    working = []
    for node in reversed(nodes):
        if any(flags[node.name]) and reached.intersection(node.outputs):
            reached.update(b for b, flag in zip(node.inputs, flags[node.name], strict=True) if flag)
            working.append(node)

    last_reader = {blob: node.name for node in working for blob in node.reads}
    steps = []
    for node in working:
        last_read = (blob for blob in dict.fromkeys(node.reads) if last_reader[blob] == node.name)
        completes = tuple(blob for blob in last_read if blob in wanted and blob in reached)
        steps.append(Step(node, flags[node.name], completes))
    return steps
