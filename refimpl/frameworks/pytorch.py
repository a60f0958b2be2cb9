"""PyTorch's tensors and autograd."""

import re
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.utils import _pytree as tree

from refimpl.core import Array, Gradients
from refimpl.core.arrays.strides import strides_of, with_strides
from refimpl.core.definition.functions import Function
from refimpl.core.errors import GradientShapeError

from .base import Arrays, Framework, Passes, Pullback, Results, as_tuple, leaf_names, numbers_in

_MISSHAPEN = re.compile(r"invalid gradient at index (\d+) - got \[([\d, ]*)\]")


class PyTorch(Framework):
    def from_numpy(self, array: Array) -> Array:
        """A copy that lies in memory as the array does, as far as PyTorch can: never backwards."""
        copy = with_strides(array, [abs(step) for step in strides_of(array)])
        if copy.dtype == ml_dtypes.bfloat16:
            return torch.from_numpy(copy.view(np.int16)).view(torch.bfloat16).to(self.device)
        return torch.from_numpy(copy).to(self.device)

    def to_numpy(self, array: Array) -> Array:
        tensor = array.detach().cpu().to_dense()
        if tensor.dtype == torch.bfloat16:
            return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        return tensor.numpy()

    def vjp(self, f: Function, inputs: Arrays, wanted: list[int]) -> tuple[Arrays, Pullback]:
        leaves = [inputs[i].requires_grad_() for i in wanted]
        with torch.enable_grad():
            outputs = as_tuple(f(*inputs))

        def pullback(upstream: Arrays) -> Gradients:
            live = {
                k: torch.zeros_like(y) if dy is None else dy.to(y.dtype)
                for k, (y, dy) in enumerate(zip(outputs, upstream, strict=True))
                if y.requires_grad
            }
            if not (live and leaves):
                return (None,) * len(inputs)
            ys, dys = [outputs[k] for k in live], list(live.values())
            found = torch.autograd.grad(ys, leaves, dys, allow_unused=True)
            return tuple(map(dict(zip(wanted, found, strict=True)).get, range(len(inputs))))

        return outputs, pullback

    def run(self, f: Function, inputs: Arrays, upstream: Arrays, wanted: list[int]) -> Results:
        def each(convert: Function, arrays: Arrays) -> tuple[Array, ...]:
            return tuple(None if array is None else convert(array) for array in arrays)

        tensors = each(self.from_numpy, inputs)
        outputs, pullback = self.vjp(f, tensors, wanted)
        if not upstream:
            return each(self.to_numpy, outputs), None
        gradients = _none_as_zeros(pullback(each(self.from_numpy, upstream)), tensors, wanted)
        return each(self.to_numpy, outputs), each(self.to_numpy, gradients)

    def passes(self, function: Any, arguments: list[Any]) -> Passes:
        """The inputs are the tensors of the arguments, and then those of a module."""
        is_module = isinstance(function, torch.nn.Module)
        custom = isinstance(function, type) and issubclass(function, torch.autograd.Function)
        # Its forward takes the context first, unless setup_context does.
        context = custom and function.setup_context is torch.autograd.Function.setup_context
        paths, structure = tree.tree_flatten_with_path(arguments)
        names = leaf_names(getattr(function, "forward", function), paths, skip=int(context))
        state = dict([*function.named_parameters(), *function.named_buffers()]) if is_module else {}
        inputs = [leaf if hasattr(leaf, "dtype") else None for _, leaf in paths]
        inputs += state.values()
        marked = [i for i, tensor in enumerate(inputs) if getattr(tensor, "requires_grad", False)]
        # If no argument is marked as needing a gradient, they all do.
        wanted = marked if marked and marked[0] < len(paths) else [*range(len(paths)), *marked]

        def forward(*tensors: Array) -> tuple[Array, ...]:
            given = zip(paths, tensors, strict=False)
            nested = structure.unflatten([leaf if t is None else t for (_, leaf), t in given])
            if is_module:  # on copies, so that its own are never touched
                copies = dict(zip(state, tensors[len(paths) :], strict=True))
                result = torch.func.functional_call(function, copies, tuple(nested))
            else:
                result = (function.apply if custom else function)(*nested)
            return tuple(filter(torch.is_tensor, tree.tree_leaves(result)))

        def on_clones(*tensors: Array) -> tuple[Array, ...]:  # a leaf may not be changed in place
            return forward(*(t.clone() if torch.is_tensor(t) else t for t in tensors))

        def backward(upstream: Arrays, *tensors: Array) -> Gradients:
            real = [i for i in wanted if tensors[i] is not None and tensors[i].is_floating_point()]
            _, pullback = self.vjp(on_clones, tensors, real)
            try:
                return _none_as_zeros(pullback(upstream), tensors, marked)
            except RuntimeError as error:
                found = _MISSHAPEN.search(str(error))
                if found and custom:  # autograd counts only the tensors among the inputs
                    culprit = [i for i, t in enumerate(inputs) if t is not None][int(found[1])]
                    raise GradientShapeError(str(error), {culprit: numbers_in(found[2])}) from error
                if found or "number of gradients" in str(error):
                    raise GradientShapeError(str(error)) from error
                raise

        return Passes(forward, backward, inputs, [*names, *state])


def _none_as_zeros(gradients: Gradients, inputs: Arrays, places: list[int]) -> Gradients:
    """To autograd, None means zero."""
    return tuple(
        torch.zeros_like(inputs[i]) if gradient is None and i in places else gradient
        for i, gradient in enumerate(gradients)
    )
