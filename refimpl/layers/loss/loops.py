"""Losses, one term at a time. A loss has an upstream gradient too: its weight in the total."""

import math

from refimpl.core import Array

from ..scalars import beats


def cross_entropy_forward(
    logits: Array, labels: Array, y: Array, probabilities: Array,
    ignore_index: int, divisor: int, reduce: bool,
) -> None:  # fmt: skip
    """-log of the label's probability, taken from the logits so that it never meets log(0)."""
    samples, classes, positions = logits.shape
    for n in range(samples):
        for p in range(positions):
            if labels[n, p] == ignore_index:
                continue  # not even read: an ignored row of -inf must do no harm
            peak = -math.inf
            for c in range(classes):
                if beats(logits[n, c, p], peak):
                    peak = logits[n, c, p]
            total = 0.0  # at least 1, which the peak gives
            for c in range(classes):
                total += math.exp(logits[n, c, p] - peak)
            for c in range(classes):
                probabilities[n, c, p] = math.exp(logits[n, c, p] - peak) / total
            surprise = math.log(total) + (peak - logits[n, labels[n, p], p])
            y[0 if reduce else n * positions + p] += surprise / divisor


def cross_entropy_backward(
    labels: Array, probabilities: Array, dy: Array, dlogits: Array,
    ignore_index: int, divisor: int, reduce: bool,
) -> None:  # fmt: skip
    """What was predicted, less what was true."""
    samples, classes, positions = probabilities.shape
    for n in range(samples):
        for p in range(positions):
            if labels[n, p] == ignore_index:
                continue
            share = dy[0 if reduce else n * positions + p] / divisor
            for c in range(classes):
                truth = 1.0 if c == labels[n, p] else 0.0
                dlogits[n, c, p] = share * (probabilities[n, c, p] - truth)


def euclidean_forward(a: Array, b: Array, y: Array, samples: int) -> None:
    for i in range(len(a)):
        difference = a[i] - b[i]
        y[0] += difference / (2 * samples) * difference  # in this order, it overflows last


def euclidean_backward(
    a: Array, b: Array, dy: Array, da: Array, db: Array, need_da: bool, need_db: bool, samples: int
) -> None:
    for i in range(len(a)):
        pull = dy[0] * ((a[i] - b[i]) / samples)
        if need_da:
            da[i] = pull
        if need_db:
            db[i] = -pull


def heatmap_forward(prediction: Array, target: Array, y: Array, error: Array) -> None:
    count = len(prediction)
    for i in range(count):
        error[i] = prediction[i] - target[i]
        y[0] += error[i] / count * error[i]


def heatmap_backward(
    error: Array, dy: Array, dprediction: Array, dtarget: Array,
    need_dprediction: bool, need_dtarget: bool,
) -> None:  # fmt: skip
    """Caffe's heatmap loss gave the bare error to both inputs: no dy, no 2 / count, no sign."""
    count = len(error)
    for i in range(count):
        pull = dy[0] * 2 * (error[i] / count)
        if need_dprediction:
            dprediction[i] = pull
        if need_dtarget:
            dtarget[i] = -pull
