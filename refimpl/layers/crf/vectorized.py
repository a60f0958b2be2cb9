"""Mean-field inference on whole images, with a function for each stage.

The backward pass of each pairwise function is a closure, a few lines below its forward.
"""

from collections.abc import Callable
from types import ModuleType

from refimpl.core import Array, Gradients

from ..activation.vectorized import relu_backward, relu_forward, softmax_backward, softmax_forward
from ..arithmetic.vectorized import linear_backward, linear_forward
from ..loss.vectorized import one_hot
from ..windows import Windows, pad, taps

Arrays = tuple[Array, ...]
Potential = tuple[Array, Callable[[Array], tuple[Array, Arrays]]]


def neighbour_taps(windows: Windows) -> Arrays:
    found = taps(windows)
    del found[len(found) // 2]  # a pixel is not its own neighbour
    return tuple(found)


def neighbours(xp: ModuleType, a: Array, windows: Windows) -> Array:
    """What each pixel sees around it: (samples, channels, neighbours, rows, columns)."""
    padded = pad(xp, a, windows)
    return xp.stack([padded[tap] for tap in neighbour_taps(windows)], axis=2)


def neighbours_backward(xp: ModuleType, dseen: Array, windows: Windows) -> Array:
    dpadded = xp.zeros((*dseen.shape[:2], *windows.padded), dtype=dseen.dtype)
    for o, tap in enumerate(neighbour_taps(windows)):
        dpadded[tap] += dseen[:, :, o]
    return dpadded[windows.inside]


def pairwise_potential(
    xp: ModuleType, image: Array, pairwise: Arrays, potential: str, windows: Windows, offsets: Array
) -> Potential:
    """The kernel, and a function from its gradient to those of the differences and parameters."""
    differences = image[:, :, None] - neighbours(xp, image, windows)
    distance = xp.sqrt(xp.asarray((offsets**2).sum(axis=1), dtype=image.dtype))[:, None, None]
    if potential == "bilateral":
        return bilateral(xp, differences, distance, pairwise[0])
    if potential == "intensity":
        return intensity(xp, differences, distance, pairwise[0])
    return freeform(xp, differences, distance, pairwise)


def through_contrast(
    xp: ModuleType, differences: Array, likeness: Array, dexponent: Array, spread: Array
) -> tuple[Array, Array]:
    """Back through exp(-contrast / 2 spread), to the differences, and to log β for each pair.

    Spread grows as β². Where the likeness is 0 the contrast may be infinite, and has no effect.
    """
    alive = (likeness != 0)[:, None]
    ddifferences = xp.where(alive, -dexponent[:, None] * differences / spread, 0)
    contrast = xp.square(differences).sum(axis=1)
    return ddifferences, xp.where(alive[:, 0], dexponent * contrast / spread, 0)


def bilateral(xp: ModuleType, differences: Array, distance: Array, theta: Array) -> Potential:
    w1, w2, alpha, beta, gamma = theta
    contrast = xp.square(differences).sum(axis=1)
    appearance = xp.exp(-(contrast / beta**2 + (distance / alpha) ** 2) / 2)
    smoothness = xp.exp(-((distance / gamma) ** 2) / 2)

    def backward(dkernel: Array) -> tuple[Array, Arrays]:
        dexponent = dkernel * w1 * appearance
        ddifferences, dlog_beta = through_contrast(xp, differences, appearance, dexponent, beta**2)
        dw1, dw2 = (dkernel * appearance).sum(), (dkernel * smoothness).sum()
        dalpha = (dexponent * distance**2 / alpha**3).sum()
        dgamma = (dkernel * w2 * smoothness * distance**2 / gamma**3).sum()
        return ddifferences, (xp.stack([dw1, dw2, dalpha, (dlog_beta / beta).sum(), dgamma]),)

    return w1 * appearance + w2 * smoothness, backward


def intensity(xp: ModuleType, differences: Array, distance: Array, theta: Array) -> Potential:
    w1, beta = theta
    spread = differences.shape[1] * beta**2
    likeness = xp.exp(-xp.square(differences).sum(axis=1) / (2 * spread)) / distance**2

    def backward(dkernel: Array) -> tuple[Array, Arrays]:
        dexponent = dkernel * w1 * likeness
        ddifferences, dlog_beta = through_contrast(xp, differences, likeness, dexponent, spread)
        return ddifferences, (xp.stack([(dkernel * likeness).sum(), (dlog_beta / beta).sum()]),)

    return w1 * likeness, backward


def freeform(xp: ModuleType, differences: Array, distance: Array, pairwise: Arrays) -> Potential:
    """A perceptron on each pair's differences and distance, with a leaky ReLU after every layer."""
    distances = xp.broadcast_to(distance, differences[:, :1].shape)
    units = [xp.moveaxis(xp.concatenate([differences, distances], axis=1), 1, -1)]
    for weight, bias in zip(pairwise[::2], pairwise[1::2], strict=True):
        units.append(relu_forward(xp, linear_forward(xp, units[-1], weight, bias), 0.01))

    def backward(dkernel: Array) -> tuple[Array, Arrays]:
        dunits = dkernel[..., None]
        dpairwise: Arrays = ()
        for layer in reversed(range(len(units) - 1)):
            dtotal = relu_backward(xp, units[layer + 1], dunits, 0.01)
            dunits, dweight, dbias = linear_backward(
                xp, units[layer], pairwise[2 * layer], dtotal, True, True
            )
            dpairwise = (dweight, dbias, *dpairwise)
        return xp.moveaxis(dunits[..., :-1], -1, 1), dpairwise

    return units[-1][..., 0], backward


def unary_composite(xp: ModuleType, unary: Array, scribbles: Array, strength: float) -> Array:
    certain = xp.where(one_hot(xp, scribbles, unary.shape[1]), strength, -strength)
    return xp.where(scribbles[:, None] < 0, unary, certain.astype(unary.dtype))


def message_passing(xp: ModuleType, kernel: Array, beliefs: Array, windows: Windows) -> Array:
    padded = pad(xp, beliefs, windows)
    return sum(kernel[:, o, None] * padded[tap] for o, tap in enumerate(neighbour_taps(windows)))


def message_passing_backward(
    xp: ModuleType, kernel: Array, beliefs: Array, dmessages: Array, windows: Windows
) -> tuple[Array, Array]:
    """dkernel and dbeliefs."""
    padded = pad(xp, beliefs, windows)
    dkernel, dpadded = xp.empty_like(kernel), xp.zeros_like(padded)
    for o, tap in enumerate(neighbour_taps(windows)):
        dpadded[tap] += dmessages * kernel[:, o, None]
        dkernel[:, o] = (dmessages * padded[tap]).sum(axis=1)
    return dkernel, dpadded[windows.inside]


def as_matrices(a: Array) -> Array:
    """(samples, classes, pixels)."""
    return a.reshape(*a.shape[:2], a.shape[2] * a.shape[3])


def compatibility_transform(xp: ModuleType, compatibility: Array, messages: Array) -> Array:
    """A 1×1 convolution."""
    return (compatibility @ as_matrices(messages)).reshape(messages.shape)


def crf_forward(
    xp: ModuleType,
    image: Array,
    unary: Array,
    scribbles: Array,
    compatibility: Array,
    pairwise: Arrays,
    potential: str,
    iterations: int,
    scribble_strength: float,
    windows: Windows,
    offsets: Array,
) -> Arrays:
    scribbles = xp.asarray(scribbles)
    kernel, _ = pairwise_potential(xp, image, pairwise, potential, windows, offsets)
    scores = xp.empty((iterations + 1, *unary.shape), dtype=unary.dtype)
    beliefs, messages = xp.empty_like(scores[1:]), xp.empty_like(scores[1:])
    scores[0] = unary_composite(xp, unary, scribbles, scribble_strength)
    for t in range(iterations):
        beliefs[t] = softmax_forward(xp, scores[t], axis=1)
        heard = message_passing(xp, kernel, beliefs[t], windows)
        messages[t] = xp.where(scribbles[:, None] < 0, heard, 0)
        scores[t + 1] = scores[0] - compatibility_transform(xp, compatibility, messages[t])
    return scores[-1].copy(), kernel, scores, beliefs, messages


def crf_backward(
    xp: ModuleType,
    image: Array,
    scribbles: Array,
    compatibility: Array,
    pairwise: Arrays,
    kernel: Array,
    beliefs: Array,
    messages: Array,
    dy: Array,
    potential: str,
    windows: Windows,
    offsets: Array,
) -> Gradients:
    listens = xp.asarray(scribbles)[:, None] < 0
    dscores, dunary = dy, dy
    dcompatibility, dkernel = xp.zeros_like(compatibility), xp.zeros_like(kernel)
    for t in reversed(range(len(beliefs))):
        dcompatibility -= (as_matrices(dscores) @ as_matrices(messages[t]).swapaxes(1, 2)).sum(0)
        dmessages = xp.where(listens, -compatibility_transform(xp, compatibility.T, dscores), 0)
        dstep, dbeliefs = message_passing_backward(xp, kernel, beliefs[t], dmessages, windows)
        dkernel += dstep
        dscores = softmax_backward(xp, beliefs[t], dbeliefs, axis=1)
        dunary = dunary + dscores

    _, backward = pairwise_potential(xp, image, pairwise, potential, windows, offsets)
    ddifferences, dpairwise = backward(dkernel)
    dimage = ddifferences.sum(axis=2) - neighbours_backward(xp, ddifferences, windows)
    return dimage, xp.where(listens, dunary, 0), None, dcompatibility, *dpairwise
