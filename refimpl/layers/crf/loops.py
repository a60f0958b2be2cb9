"""Mean-field inference, one pixel at a time, with a function for each stage.

t is an iteration, n a sample, (i, j) a pixel, and a and b are classes. Neighbour o lies
offsets[o] away. Outside the image everything is 0. Each pairwise parameter is seen as a matrix.
"""

import math

import numpy as np

from refimpl.core import Array

from ..convolution.loops import inside
from ..scalars import beats

BILATERAL, INTENSITY, FREEFORM = range(3)
LEAK = 0.01


def crf_forward(
    image: Array, unary: Array, scribbles: Array, compatibility: Array, pairwise: Array,
    y: Array, kernel: Array, scores: Array, beliefs: Array, messages: Array,
    offsets: Array, form: int, widest: int, scribble_strength: float,
) -> None:  # fmt: skip
    pairwise_potential(image, pairwise, kernel, offsets, form, widest)
    unary_composite(unary, scribbles, scores, scribble_strength)
    iterations, samples, classes, height, width = beliefs.shape
    for n in range(samples):
        for t in range(iterations):
            class_softmax(scores, beliefs, t, n)
            message_passing(kernel, beliefs, scribbles, messages, offsets, t, n)
            compatibility_transform(compatibility, messages, scores, t, n)
        for a in range(classes):
            for i in range(height):
                for j in range(width):
                    y[n, a, i, j] = scores[iterations, n, a, i, j]


def pairwise_potential(
    image: Array, pairwise: Array, kernel: Array, offsets: Array, form: int, widest: int
) -> None:
    """How strongly each pixel listens to each neighbour. It is the same for every class."""
    samples, neighbours, height, width = kernel.shape
    for n in range(samples):
        for o in range(neighbours):
            for i in range(height):
                for j in range(width):
                    units = np.zeros((len(pairwise) // 2 + 1, widest))
                    pairwise_feature(image, units, offsets, n, o, i, j)
                    if form == FREEFORM:
                        perceptron(pairwise, units)
                        kernel[n, o, i, j] = units[len(pairwise) // 2, 0]
                    else:
                        kernel[n, o, i, j] = gaussian(pairwise[0], units, image.shape[1], form)


def pairwise_feature(
    image: Array, units: Array, offsets: Array, n: int, o: int, i: int, j: int
) -> None:
    """Row 0 of `units`: a pixel less its neighbour in each channel, and then their distance."""
    channels = image.shape[1]
    row, column = i + offsets[o, 0], j + offsets[o, 1]
    for c in range(channels):
        neighbour = image[n, c, row, column] if inside(image, row, column) else 0.0
        units[0, c] = image[n, c, i, j] - neighbour
    units[0, channels] = math.sqrt(offsets[o, 0] ** 2 + offsets[o, 1] ** 2)


def contrast_of(units: Array, channels: int) -> float:
    contrast = 0.0
    for c in range(channels):
        contrast += units[0, c] ** 2
    return contrast


def gaussian(theta: Array, units: Array, channels: int, form: int) -> float:
    """The bilateral and intensity potentials: near and alike make a strong link."""
    contrast, distance = contrast_of(units, channels), units[0, channels]
    if form == INTENSITY:
        w1, beta = theta[0, 0], theta[0, 1]
        likeness = math.exp(-contrast / (2 * channels * beta**2))
        weighted: float = w1 * likeness / distance**2
        return weighted
    w1, w2, alpha, beta, gamma = theta[0, 0], theta[0, 1], theta[0, 2], theta[0, 3], theta[0, 4]
    appearance = math.exp(-contrast / (2 * beta**2) - distance**2 / (2 * alpha**2))
    smoothness = math.exp(-(distance**2) / (2 * gamma**2))
    blended: float = w1 * appearance + w2 * smoothness
    return blended


def perceptron(pairwise: Array, units: Array) -> None:
    """The freeform potential. Each layer fills the next row of `units`."""
    for layer in range(len(pairwise) // 2):
        weight, bias = pairwise[2 * layer], pairwise[2 * layer + 1]
        for u in range(weight.shape[0]):
            total = bias[0, u]
            for v in range(weight.shape[1]):
                total += weight[u, v] * units[layer, v]
            units[layer + 1, u] = total if total > 0 else LEAK * total


def unary_composite(unary: Array, scribbles: Array, scores: Array, strength: float) -> None:
    """The first scores: the unary ones, except that a scribble replaces them with a certainty."""
    samples, classes, height, width = unary.shape
    for n in range(samples):
        for a in range(classes):
            for i in range(height):
                for j in range(width):
                    if scribbles[n, i, j] < 0:
                        scores[0, n, a, i, j] = unary[n, a, i, j]
                    else:
                        scores[0, n, a, i, j] = strength if a == scribbles[n, i, j] else -strength


def class_softmax(scores: Array, beliefs: Array, t: int, n: int) -> None:
    _, _, classes, height, width = beliefs.shape
    for i in range(height):
        for j in range(width):
            peak = -math.inf
            for a in range(classes):
                if beats(scores[t, n, a, i, j], peak):
                    peak = scores[t, n, a, i, j]
            total = 0.0
            for a in range(classes):
                total += math.exp(scores[t, n, a, i, j] - peak)
            for a in range(classes):
                beliefs[t, n, a, i, j] = math.exp(scores[t, n, a, i, j] - peak) / total


def message_passing(
    kernel: Array, beliefs: Array, scribbles: Array, messages: Array, offsets: Array, t: int, n: int
) -> None:
    """Each pixel hears what its neighbours believe. A scribbled one speaks, but does not listen."""
    _, _, classes, height, width = beliefs.shape
    for i in range(height):
        for j in range(width):
            for o in range(len(offsets) if scribbles[n, i, j] < 0 else 0):
                row, column = i + offsets[o, 0], j + offsets[o, 1]
                for b in range(classes):
                    belief = beliefs[t, n, b, row, column] if inside(kernel, row, column) else 0.0
                    messages[t, n, b, i, j] += kernel[n, o, i, j] * belief


def compatibility_transform(
    compatibility: Array, messages: Array, scores: Array, t: int, n: int
) -> None:
    """Class a pays compatibility[a, b] for each unit of belief in class b around it."""
    _, _, classes, height, width = messages.shape
    for i in range(height):
        for j in range(width):
            for a in range(classes):
                penalty = 0.0
                for b in range(classes):
                    penalty += compatibility[a, b] * messages[t, n, b, i, j]
                scores[t + 1, n, a, i, j] = scores[0, n, a, i, j] - penalty


def crf_backward(
    image: Array, scribbles: Array, compatibility: Array, pairwise: Array,
    kernel: Array, beliefs: Array, messages: Array,
    dy: Array, dimage: Array, dunary: Array, dcompatibility: Array, dpairwise: Array,
    need_dimage: bool, need_dunary: bool, need_dcompatibility: bool,
    need_dpairwise: tuple[bool, ...], offsets: Array, form: int, widest: int,
) -> None:  # fmt: skip
    """The stages in reverse. The gradients of what all iterations share add up."""
    iterations, samples, classes, height, width = beliefs.shape
    need_dkernel = need_dimage or True in need_dpairwise
    dscores = np.zeros((iterations + 1, samples, classes, height, width))
    dmessages = np.zeros(messages.shape)
    dbeliefs = np.zeros(beliefs.shape)
    dkernel = np.zeros(kernel.shape)
    for n in range(samples):
        for a in range(classes):
            for i in range(height):
                for j in range(width):
                    dscores[iterations, n, a, i, j] = dy[n, a, i, j]
        for t in range(iterations - 1, -1, -1):
            compatibility_transform_backward(
                compatibility, messages, scribbles, dscores, dmessages, dcompatibility,
                need_dcompatibility, t, n,
            )  # fmt: skip
            message_passing_backward(
                kernel, beliefs, dmessages, dbeliefs, dkernel, need_dkernel, offsets, t, n
            )
            class_softmax_backward(beliefs, dbeliefs, dscores, t, n)
    if need_dunary:
        unary_composite_backward(scribbles, dscores, dunary)
    if need_dkernel:
        pairwise_potential_backward(
            image, pairwise, dkernel, dimage, dpairwise, need_dimage, offsets, form, widest
        )


def compatibility_transform_backward(
    compatibility: Array, messages: Array, scribbles: Array,
    dscores: Array, dmessages: Array, dcompatibility: Array, need_dcompatibility: bool,
    t: int, n: int,
) -> None:  # fmt: skip
    _, _, classes, height, width = messages.shape
    for i in range(height):
        for j in range(width):
            for a in range(classes):
                for b in range(classes):
                    if need_dcompatibility:
                        dcompatibility[a, b] -= dscores[t + 1, n, a, i, j] * messages[t, n, b, i, j]
                    if scribbles[n, i, j] < 0:  # a scribbled pixel heard nothing
                        dmessages[t, n, b, i, j] -= dscores[t + 1, n, a, i, j] * compatibility[a, b]


def message_passing_backward(
    kernel: Array, beliefs: Array, dmessages: Array, dbeliefs: Array, dkernel: Array,
    need_dkernel: bool, offsets: Array, t: int, n: int,
) -> None:  # fmt: skip
    _, _, classes, height, width = beliefs.shape
    for i in range(height):
        for j in range(width):
            for o in range(len(offsets)):
                row, column = i + offsets[o, 0], j + offsets[o, 1]
                real = inside(kernel, row, column)
                for b in range(classes):
                    dmessage = dmessages[t, n, b, i, j]
                    if real:
                        dbeliefs[t, n, b, row, column] += dmessage * kernel[n, o, i, j]
                    if need_dkernel:
                        belief = beliefs[t, n, b, row, column] if real else 0.0
                        dkernel[n, o, i, j] += dmessage * belief


def class_softmax_backward(beliefs: Array, dbeliefs: Array, dscores: Array, t: int, n: int) -> None:
    _, _, classes, height, width = beliefs.shape
    for i in range(height):
        for j in range(width):
            mean_dbelief = 0.0
            for a in range(classes):
                mean_dbelief += beliefs[t, n, a, i, j] * dbeliefs[t, n, a, i, j]
            for a in range(classes):
                excess = dbeliefs[t, n, a, i, j] - mean_dbelief
                dscores[t, n, a, i, j] = beliefs[t, n, a, i, j] * excess


def unary_composite_backward(scribbles: Array, dscores: Array, dunary: Array) -> None:
    """The unary score is part of every iteration's score, unless a scribble replaced it."""
    samples, classes, height, width = dunary.shape
    for n in range(samples):
        for a in range(classes):
            for i in range(height):
                for j in range(width):
                    for t in range(len(dscores) if scribbles[n, i, j] < 0 else 0):
                        dunary[n, a, i, j] += dscores[t, n, a, i, j]


def pairwise_potential_backward(
    image: Array, pairwise: Array, dkernel: Array, dimage: Array, dpairwise: Array,
    need_dimage: bool, offsets: Array, form: int, widest: int,
) -> None:  # fmt: skip
    samples, channels, height, width = image.shape
    for n in range(samples):
        for o in range(len(offsets)):
            for i in range(height):
                for j in range(width):
                    units = np.zeros((len(pairwise) // 2 + 1, widest))
                    dunits = np.zeros(units.shape)
                    pairwise_feature(image, units, offsets, n, o, i, j)
                    dstrength = dkernel[n, o, i, j]
                    if form == FREEFORM:
                        perceptron(pairwise, units)
                        perceptron_backward(pairwise, units, dstrength, dpairwise, dunits)
                    else:
                        gaussian_backward(
                            pairwise[0], units, dstrength, dpairwise[0], dunits, channels, form
                        )
                    row, column = i + offsets[o, 0], j + offsets[o, 1]
                    for c in range(channels if need_dimage else 0):
                        dimage[n, c, i, j] += dunits[0, c]
                        if inside(image, row, column):
                            dimage[n, c, row, column] -= dunits[0, c]


def gaussian_backward(
    theta: Array, units: Array, dstrength: float, dtheta: Array, dunits: Array,
    channels: int, form: int,
) -> None:  # fmt: skip
    """The bilateral and intensity potentials. `dexponent` is the gradient inside their exp."""
    contrast, distance = contrast_of(units, channels), units[0, channels]
    if form == BILATERAL:
        w1, w2, alpha, beta, gamma = theta[0, 0], theta[0, 1], theta[0, 2], theta[0, 3], theta[0, 4]
        beta_at, spread = 3, beta**2
        likeness = math.exp(-contrast / (2 * spread) - distance**2 / (2 * alpha**2))
        smoothness = math.exp(-(distance**2) / (2 * gamma**2))
        dtheta[0, 1] += dstrength * smoothness
        dtheta[0, 2] += dstrength * w1 * likeness * distance**2 / alpha**3
        dtheta[0, 4] += dstrength * w2 * smoothness * distance**2 / gamma**3
    else:
        w1, beta = theta[0, 0], theta[0, 1]
        beta_at, spread = 1, channels * beta**2
        likeness = math.exp(-contrast / (2 * spread)) / distance**2
    dtheta[0, 0] += dstrength * likeness
    if likeness != 0:  # or else the contrast may be infinite, and has no effect
        dexponent = dstrength * w1 * likeness
        dtheta[0, beta_at] += dexponent * contrast / (spread * beta)
        for c in range(channels):
            dunits[0, c] = -dexponent * units[0, c] / spread


def perceptron_backward(
    pairwise: Array, units: Array, dstrength: float, dpairwise: Array, dunits: Array
) -> None:
    layers = len(pairwise) // 2
    dunits[layers, 0] = dstrength
    for layer in range(layers - 1, -1, -1):
        weight, dweight, dbias = pairwise[2 * layer], dpairwise[2 * layer], dpairwise[2 * layer + 1]
        for u in range(weight.shape[0]):
            dtotal = dunits[layer + 1, u] * (1.0 if units[layer + 1, u] > 0 else LEAK)
            dbias[0, u] += dtotal
            for v in range(weight.shape[1]):
                dweight[u, v] += dtotal * units[layer, v]
                dunits[layer, v] += dtotal * weight[u, v]
