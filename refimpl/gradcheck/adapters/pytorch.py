"""A function that autograd can follow, as a forward and a backward pass."""

import importlib
import re
from collections.abc import Sequence
from typing import Any

from refimpl.core import Array
from refimpl.core.errors import GradientShapeError

from .bridge import argument_names, leaf_names, library_of, numbers_in


class TorchPasses:
    """`inputs` is flat: the tensors of any nested arguments, and then those of a module."""

    def __init__(self, function: Any, arguments: list[Any]) -> None:
        torch = self._torch = importlib.import_module("torch")
        self._tree = importlib.import_module("torch.utils._pytree")
        self._function = function
        self._custom = isinstance(function, type) and issubclass(function, torch.autograd.Function)
        # Its forward takes the context first, unless setup_context does.
        context = self._custom and function.setup_context is torch.autograd.Function.setup_context
        names = argument_names(getattr(function, "forward", function), len(arguments), int(context))

        paths, self._structure = self._tree.tree_flatten_with_path(arguments)
        self._leaves = [leaf for _, leaf in paths]
        self.names = leaf_names(names, paths)
        self.inputs = [leaf if hasattr(leaf, "dtype") else None for leaf in self._leaves]
        self._marked = [i for i, t in enumerate(self.inputs) if getattr(t, "requires_grad", False)]
        self._wanted = list(self._marked or range(len(self.inputs)))
        if isinstance(function, torch.nn.Module):  # on copies, so that its own are never touched
            for name, tensor in (*function.named_parameters(), *function.named_buffers()):
                if tensor.requires_grad:
                    self._marked.append(len(self.inputs))
                    self._wanted.append(len(self.inputs))
                self.names.append(name)
                self.inputs.append(tensor)

    def forward(self, *tensors: Array) -> tuple[Array, ...]:
        count = len(self._leaves)
        given = zip(self._leaves, tensors, strict=False)
        leaves = [leaf if tensor is None else tensor for leaf, tensor in given]
        arguments = self._tree.tree_unflatten(leaves, self._structure)
        if isinstance(self._function, self._torch.nn.Module):
            state = dict(zip(self.names[count:], tensors[count:], strict=True))
            result = self._torch.func.functional_call(self._function, state, tuple(arguments))
        else:
            result = (self._function.apply if self._custom else self._function)(*arguments)
        return tuple(each for each in self._tree.tree_leaves(result) if library_of(each) == "torch")

    def backward(self, upstream: Sequence[Array], *tensors: Array) -> list[Array | None]:
        torch = self._torch
        real = (
            i for i in self._wanted if tensors[i] is not None and tensors[i].is_floating_point()
        )
        leaves = {i: tensors[i].requires_grad_() for i in real}
        with torch.enable_grad():  # on clones, since autograd forbids changing a leaf in place
            outputs = self.forward(
                *(t.clone() if i in leaves else t for i, t in enumerate(tensors))
            )
        live = [
            (y, g.to(y.dtype)) for y, g in zip(outputs, upstream, strict=True) if y.requires_grad
        ]
        gradients: dict[int, Array] = {}
        if live and leaves:
            ys, gs = zip(*live, strict=True)
            try:
                found = torch.autograd.grad(ys, list(leaves.values()), gs, allow_unused=True)
            except RuntimeError as error:
                self._raise_if_misshapen(error)
                raise
            gradients = dict(zip(leaves, found, strict=True))
        for i in self._marked:
            if gradients.get(i) is None:  # to autograd, None means zero
                gradients[i] = torch.zeros_like(tensors[i])
        return [gradients.get(i) for i in range(len(tensors))]

    def _raise_if_misshapen(self, error: RuntimeError) -> None:
        found = re.search(r"invalid gradient at index (\d+) - got \[([\d, ]*)\]", str(error))
        if found and self._custom:  # autograd counts only the tensors among the inputs
            culprit = [i for i, t in enumerate(self.inputs) if t is not None][int(found[1])]
            raise GradientShapeError(str(error), {culprit: numbers_in(found[2])}) from error
        if found or "number of gradients" in str(error):
            raise GradientShapeError(str(error)) from error
