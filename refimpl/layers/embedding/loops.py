"""Embedding, one number at a time. The indices are seen as flat."""

from refimpl.core import Array


def embedding_forward(indices: Array, weight: Array, y: Array) -> None:
    for n in range(len(indices)):
        for d in range(weight.shape[1]):
            y[n, d] = weight[indices[n], d]


def embedding_backward(indices: Array, dy: Array, dweight: Array) -> None:
    for n in range(len(indices)):
        for d in range(dweight.shape[1]):
            dweight[indices[n], d] += dy[n, d]  # a row that is looked up twice gets both
