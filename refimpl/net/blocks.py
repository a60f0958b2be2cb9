"""PaddlePaddle's composite layers, as a few nodes each. The last node takes the block's name."""

from collections.abc import Sequence

from refimpl.core import Array, InputError, Layer, Plan
from refimpl.layers import Add, ConvTranspose2d, SequenceMax

from .errors import GraphError
from .net import Net


class Sum(Add):
    """Adds two arrays of one shape. Broadcasting would hide a branch of the wrong size."""

    def plan(self, a: Array, b: Array) -> Plan:
        if a.shape != b.shape:
            raise InputError(f"the branches must agree in shape, but give {a.shape} and {b.shape}.")
        return super().plan(a, b)


def conv_transpose(
    net: Net,
    name: str,
    branches: Sequence[tuple[ConvTranspose2d, str, str]],
    bias: str | None = None,
    activation: Layer | None = None,
) -> str:
    """activation(bias + the sum of transposed convolutions), each given as (layer, x, weight).

    The bias is added once. One of shape (filters,) is shared by all pixels, and one of shape
    (filters, rows, columns) is not.
    """
    if not branches or not all(
        isinstance(each, tuple | list) and len(each) == 3 and isinstance(each[0], ConvTranspose2d)
        for each in branches
    ):
        raise GraphError(f"block {name!r}: list each branch as (ConvTranspose2d(...), x, weight).")
    total = f"{name}/sum" if activation else name
    last, so_far = len(branches) - 1, ""
    for i, (layer, x, weight) in enumerate(branches):
        branch = net.add(f"{name}/branch{i}" if last else total, layer, x, weight, bias)
        if so_far:
            branch = net.add(total if i == last else f"{name}/sum{i}", Sum(), so_far, branch)
        so_far, bias = branch, None
    return net.add(name, activation, total) if activation else name


def sequence_max(
    net: Net,
    name: str,
    x: str,
    starts: str,
    bias: str | None = None,
    activation: Layer | None = None,
    pool: SequenceMax | None = None,
) -> str:
    """activation(bias + the max over each sequence). `pool` gives the max other options.

    In index mode the bias and the activation are skipped, as they were in PaddlePaddle.
    """
    pool = pool or SequenceMax()
    if activation is None or pool.output_max_index:
        return net.add(name, pool, x, starts, bias)
    return net.add(name, activation, net.add(f"{name}/max", pool, x, starts, bias))
