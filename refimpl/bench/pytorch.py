"""The same tasks in PyTorch. Only this file of the benchmark imports it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F

from refimpl.conformance.adapters.pytorch import OPERATORS, Tensor
from refimpl.core import Array, Layer
from refimpl.net import Net, Node

from .networks import MOMENTUM
from .task import Arrays, Call, Task

VERSION: str = torch.__version__

# The adapter's poolings look for what PyTorch lacks first, and that must not count as its time.
BARE = OPERATORS | {
    "MaxPool2d": lambda pool, x: F.max_pool2d(x, pool.kernel_size, pool.stride, pool.padding),
    "AvgPool2d": lambda pool, x: F.avg_pool2d(x, pool.kernel_size, pool.stride, pool.padding),
}


def knows(task: Task) -> bool:
    return isinstance(task.timed, Net) or task.timed.name in BARE


def has_images(task: Task) -> bool:
    """Whether the task has a channels-last form."""
    if isinstance(task.timed, Net):
        return True
    first = task.timed.declared_inputs()[0]
    return "channels" in first.axes and getattr(task.inputs[0], "ndim", 0) == 4


def call(task: Task, wanted: Sequence[bool], channels_last: bool = False) -> Call:
    """`wanted` says which inputs get a gradient. Changing the layout is not part of the call."""

    def tensor(array: Array | None) -> Tensor:
        if array is None:
            return None
        if channels_last and array.ndim == 4:
            return torch.tensor(array).to(memory_format=torch.channels_last)
        return torch.tensor(array)

    inputs, upstream = list(map(tensor, task.inputs)), list(map(tensor, task.upstream))
    leaves = [each.requires_grad_() for each, want in zip(inputs, wanted, strict=True) if want]
    optimizer = torch.optim.SGD(leaves, task.lr, MOMENTUM) if task.lr else None
    theirs = [each for each in (*inputs, *upstream) if each is not None]

    def run() -> Arrays:
        outputs = _forward(task.timed, inputs)
        gradients = list(torch.autograd.grad(outputs, leaves, upstream))
        if optimizer:
            for leaf, gradient in zip(leaves, gradients, strict=True):
                leaf.grad = gradient
            optimizer.step()
            optimizer.zero_grad()
        results = [*outputs, *(gradients.pop(0) if want else None for want in wanted)]
        return [None if each is None else _owned(each, theirs).detach().numpy() for each in results]

    return run


def _forward(timed: Layer | Net, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if isinstance(timed, Net):
        given = dict(zip([*timed.params, *timed.inputs], inputs, strict=True))
        return (run_nodes(timed.nodes.values(), given)["loss"],)
    outputs = BARE[timed.name](timed, *inputs)
    return outputs if isinstance(outputs, tuple) else (outputs,)


def run_nodes(nodes: Iterable[Node], blobs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Add each node's output to `blobs`, as PyTorch computes it."""
    for node in nodes:
        (blobs[node.name],) = _forward(node.layer, [blobs[name] for name in node.reads])
    return blobs


def _owned(result: Tensor, given: Sequence[Tensor]) -> Tensor:
    """Our results are never views of what was given. So where PyTorch's is one, it is copied."""
    memory = result.untyped_storage().data_ptr()
    if any(memory == each.untyped_storage().data_ptr() for each in given):
        return result.detach().clone(memory_format=torch.contiguous_format)
    return result


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def peak_bytes(run: Call) -> int:
    """The most that PyTorch's allocator has handed out during a call."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces each start
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    events: list[Any] = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return int(max(accumulate(changes, initial=0)))
