"""PyTorch's tensors and autograd."""

from typing import Any

import ml_dtypes
import numpy as np
import torch

from refimpl.core import Array, Gradients
from refimpl.core.arrays.strides import strides_of, with_strides
from refimpl.core.definition.functions import Function

from .base import Arrays, Framework, Pullback, Results, as_tuple
from .memory import MARGIN, Layout, Placed


class PyTorch(Framework):
    def from_numpy(self, array: Array) -> Array:
        """A copy that lies in memory as the array does, as far as PyTorch can: never backwards."""
        return self._sent(with_strides(array, [abs(step) for step in strides_of(array)]))

    def from_placed(self, placed: Placed) -> Array:
        block, layout = self._sent(placed.block.cells[MARGIN:]), placed.layout
        if not block.is_cpu:
            placed.block.fetch = lambda: self.to_numpy(block)
        return block.as_strided(placed.array.shape, layout.strides, layout.offset).detach()

    def _sent(self, array: Array) -> Array:
        """On the CPU it shares the array's memory."""
        if array.dtype == ml_dtypes.bfloat16:
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).to(self.device)
        return torch.from_numpy(array).to(self.device)

    def layout_of(self, array: Any) -> Layout | None:
        if not torch.is_tensor(array) or array.layout != torch.strided:
            return None
        memory = array.device, array.untyped_storage().data_ptr()
        return Layout(array.stride(), array.storage_offset(), memory, ("torch", id(array)))

    def to_numpy(self, array: Array) -> Array:
        tensor = array.detach().cpu().to_dense().resolve_conj().resolve_neg()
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


def _none_as_zeros(gradients: Gradients, inputs: Arrays, places: list[int]) -> Gradients:
    """To autograd, None means zero."""
    return tuple(
        torch.zeros_like(inputs[i]) if gradient is None and i in places else gradient
        for i, gradient in enumerate(gradients)
    )
