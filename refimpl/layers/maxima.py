"""The conventions of a maximum, for the layers that take one: who wins a tie, and what NaN does."""

from dataclasses import dataclass

import numpy as np

from refimpl.core import Array, Convention, Rules

TIES = (
    Convention("ties", "first", "the first of the tied values gets the gradient", "PyTorch does"),
    Convention("ties", "last", "the last of the tied values gets the gradient"),
    Convention("ties", "split", "tied values share the gradient equally", "torch.amax does"),
    Convention("ties", "all", "every tied value gets all of it", "PaddlePaddle did in 2016"),
    Convention("ties", "any", "the gradient of tied values is not judged", suggested=False),
)
NANS = (
    Convention("nan", "first", "the first NaN wins"),
    Convention("nan", "last", "the last NaN wins, and not the first", "PyTorch's pooling does"),
    Convention("nan", "propagate", "NaN wins, and its gradient may go anywhere", "JAX does"),
    Convention("nan", "skip", "NaN loses to any number", "Caffe does"),
    Convention("nan", "any", "a maximum over NaN is not judged", "onnxruntime needs"),
)
MINUS_INF = Convention(
    "minus_inf", "any", "a maximum over nothing but -inf is not judged", "Caffe needs"
)


@dataclass(frozen=True)
class Maxima:
    """Maxima along the last axis of some candidates, and who is paid for each."""

    value: Array
    winner: Array
    shares: Array  # of the gradient, for each candidate
    open_value: Array  # where the rules leave the value unjudged
    open_shares: Array


def maxima(candidates: Array, real: Array, rules: Rules) -> Maxima:
    """`real` is false for padding, which never wins."""
    ties, nan = rules.get("ties", "first"), rules.get("nan", "first")
    real = np.broadcast_to(real, candidates.shape)
    nans = real & np.isnan(candidates)
    numbers = real & ~nans
    value = np.where(numbers, candidates, -np.inf).max(-1, keepdims=True)
    tied = numbers & (candidates == value)
    spoiled = nans.any(-1, keepdims=True)
    nan_wins = spoiled & (nan != "skip")

    place = np.arange(candidates.shape[-1])
    winner: Array = np.where(nan_wins, _end(nans, nan == "last"), _end(tied, ties == "last"))
    shares = (place == winner) & real
    if ties in ("split", "all"):
        count = np.maximum(tied.sum(-1, keepdims=True), 1) if ties == "split" else 1
        shares = np.where(nan_wins, shares, tied / count)

    only_nans = spoiled & ~numbers.any(-1, keepdims=True)
    open_value = (spoiled & (nan == "any")) | (only_nans & (nan == "skip"))
    open_value |= (value == -np.inf) & ~nan_wins & ("minus_inf" in rules)
    open_shares = real & (open_value | (spoiled & (nan == "propagate")))
    open_shares |= tied & (tied.sum(-1, keepdims=True) > 1) & (ties == "any")
    value = np.where(nan_wins, np.nan, value)
    return Maxima(value[..., 0], winner[..., 0], shares, open_value[..., 0], open_shares)


def _end(marked: Array, last: bool) -> Array:
    """The place of the first or the last marked candidate."""
    if last:
        return marked.shape[-1] - 1 - marked[..., ::-1].argmax(-1, keepdims=True)
    return marked.argmax(-1, keepdims=True)
