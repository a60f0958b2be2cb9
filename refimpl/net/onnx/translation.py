"""Turning operators into nodes, for inputs of known shapes.

Whole numbers have no gradient. So all that an exporter writes to work out a shape, a mask or an
index is computed here, once, and only the operators on activations and weights become nodes.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refimpl import layers
from refimpl.core import Array, Layer, Shape
from refimpl.core.arrays import is_float
from refimpl.core.arrays.device import to_host
from refimpl.core.errors import LimitError

from ..errors import UnsupportedError
from ..graph import Node
from ..shapes import planned_outputs
from .model import Model, Operator

MOST_COMPUTED = 2**25  # elements, in all the constants that one translation computes


class Translation:
    """The nodes so far, and the shape of every blob. Operators are written with its methods."""

    def __init__(self, model: Model, given: Mapping[str, Array]) -> None:
        self.opset = model.opset
        self.nodes: list[Node] = []
        self.constants = dict(model.constants)
        self.constants |= {each.name: given[each.name] for each in model.inputs if not each.real}
        self.arrays = {**given, **self.constants}  # for a node's output, a stand-in of its shape
        self.read: set[str] = set()  # the weights and inputs whose values shaped the nodes
        self.fixed: set[str] = set()  # those of them that were used as options
        self.given = given  # the weights and the inputs
        self.inputs = {each.name for each in model.inputs}
        # A model that is fed float64 in place of less stays in float64, whatever it casts to.
        self.widened = any(given[i.name].dtype.name == "float64" != i.dtype for i in model.inputs)
        self._taken = {*self.arrays, *(name for op in model.operators for name in op.outputs)}
        self._budget = MOST_COMPUTED
        self.operator = Operator("", [], [], {})  # the one being translated
        for each in model.inputs:
            if not each.real:  # it will be computed with, as a constant is
                self.afford(given[each.name].shape)

    # What is known of a blob.

    def shape(self, blob: str) -> Shape:
        shape: Shape = self.arrays[blob].shape
        return shape

    def peek(self, blob: str) -> Array | None:
        """The values of a constant, weight or input. Those of a node's output are not known."""
        if blob in self.given:
            self.read.add(blob)
        return to_host(self.arrays[blob]) if blob in self.given or blob in self.constants else None

    def value(self, given: Any) -> Array:
        """A setting, which ONNX has as an attribute in old opsets and as an input in new ones."""
        if not isinstance(given, str):
            return np.asarray(given)
        if (array := self.peek(given)) is None:
            raise UnsupportedError(f"{given!r} is computed from activations, but must be constant.")
        self.fixed.add(given)
        return array

    def numbers(self, given: Any) -> list[int]:
        return [] if given is None else [int(n) for n in self.value(given).ravel()]

    def axis(self, axis: int, count: int) -> int:
        if not -count <= axis < count:
            raise ValueError(f"axis {axis} is out of range for {count} axes")
        return axis % count

    # Making blobs.

    def afford(self, shape: Sequence[int]) -> None:
        """Call before computing a constant of this shape."""
        self._budget -= math.prod(max(int(n), 1) for n in shape)
        if self._budget < 0:
            raise LimitError(
                f"its computed constants pass the limit of {MOST_COMPUTED:,} elements."
            )

    def constant(self, value: Any, like: str | None = None) -> str:
        name = self._new_name("constant")
        dtype = None if like is None else self.arrays[like].dtype
        self.constants[name] = self.arrays[name] = np.asarray(value, dtype)
        return name

    def add(self, layer: Layer, *inputs: str | None) -> str:
        node = Node(self._new_name(layer.name.lower()), layer, inputs)
        if not all(is_float(self.arrays[blob].dtype) for blob in node.reading("float")):
            raise UnsupportedError("it computes on whole numbers, and our layers on floats.")
        self.arrays |= planned_outputs(node, [blob and self.arrays[blob] for blob in inputs])
        self.nodes.append(node)
        return node.name

    def scale(self, x: str, factor: Any) -> str:
        return x if np.all(factor == 1) else self.add(layers.Mul(), x, self.constant(factor, x))

    # Moving values: at once for constants, and by a node for anything else.

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        if x in self.constants:
            return self.constant(self.value(x).reshape(shape))
        return x if tuple(shape) == self.shape(x) else self.add(layers.Reshape(tuple(shape)), x)

    def transpose(self, x: str, axes: Sequence[int]) -> str:
        if x in self.constants:
            self.afford(self.shape(x))
            return self.constant(self.value(x).transpose(axes))
        same = list(axes) == list(range(len(self.shape(x))))
        return x if same else self.add(layers.Transpose(tuple(axes)), x)

    def concat(self, xs: Sequence[str], axis: int) -> str:
        if all(x in self.constants for x in xs):
            self.afford([sum(self.arrays[x].size for x in xs)])
            return self.constant(np.concatenate([self.value(x) for x in xs], axis))
        return xs[0] if len(xs) == 1 else self.add(layers.Concat(axis), *xs)

    def take(self, x: str, indices: Any, axis: int = 0) -> str:
        """NumPy's take. It is a lookup in a table, whose rows are the slices along that axis."""
        shape, indices = self.shape(x), np.asarray(indices, np.int64)
        before, length, after = shape[:axis], shape[axis], shape[axis + 1 :]
        if x in self.constants:
            self.afford([*before, indices.size, *after])
            return self.constant(np.take(self.value(x), indices, axis))
        self.afford(indices.shape)
        rows = self.constant(np.where(indices < 0, indices + length, indices))
        front = self.transpose(x, [axis, *range(axis), *range(axis + 1, len(shape))])
        table = self.reshape(front, (length, math.prod(before + after)))
        found = self.add(layers.Embedding(), rows, table)
        new, moved = indices.ndim, indices.ndim + axis
        back = [*range(new, moved), *range(new), *range(moved, moved + len(after))]
        return self.transpose(self.reshape(found, indices.shape + before + after), back)

    def pad(self, x: str, pairs: Sequence[tuple[int, int]], value: float = 0.0) -> str:
        """Pad the last axes. A negative width crops."""
        widths = ((0, 0),) * (len(self.shape(x)) - len(pairs)) + tuple(pairs)
        return self.add(layers.Pad(widths, value), x) if any(map(any, widths)) else x

    # Giving the results the model's names.

    def name_outputs(self, results: Sequence[str], first: int) -> None:
        for output, blob in zip(self.operator.outputs, results, strict=False):
            if not output:
                continue
            if blob in self.constants:
                self.constants[output] = self.value(blob)
            else:
                fresh = {node.name for node in self.nodes[first:] if len(node.outputs) == 1}
                if blob not in fresh or blob in self.operator.outputs or results.count(blob) > 1:
                    blob = self.add(layers.Reshape(self.shape(blob)), blob)
                self.nodes[first:] = [_renamed(n, blob, output) for n in self.nodes[first:]]
            self.arrays[output] = self.arrays[blob]

    def _new_name(self, part: str) -> str:
        name = stem = f"{self.operator.name}/{part}"
        number = 1
        while name in self._taken:
            number += 1
            name = f"{stem}{number}"
        self._taken.add(name)
        return name


def _renamed(node: Node, old: str, new: str) -> Node:
    inputs = tuple(new if blob == old else blob for blob in node.inputs)
    return replace(node, name=new if node.name == old else node.name, inputs=inputs)
