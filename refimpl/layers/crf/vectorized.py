"""Mean-field inference on whole images, with a function for each stage.

The backward pass of each pairwise function is a closure, a few lines below its forward.
"""

from collections.abc import Callable
from types import ModuleType

from refimpl.core import Array, Gradients
from refimpl.core.running import chunks

from ..activation.vectorized import relu_backward, relu_forward, softmax_backward, softmax_forward
from ..arithmetic.vectorized import linear_backward, linear_forward
from ..loss.vectorized import one_hot
from ..windows import Windows

Arrays = tuple[Array, ...]
Potential = tuple[Array, Callable[[Array], tuple[Array, Arrays]]]
SAMPLE = (1, 2, 3)  # the axes of one


def neighbour_taps(windows: Windows) -> Arrays:
    taps = windows.taps()
    del taps[len(taps) // 2]  # a pixel is not its own neighbour
    return tuple(taps)


def neighbours(xp: ModuleType, a: Array, windows: Windows) -> Array:
    """What each pixel sees around it: (samples, channels, neighbours, rows, columns)."""
    canvas = windows.pad(xp, a)
    return xp.stack([canvas[tap] for tap in neighbour_taps(windows)], axis=2)


def neighbours_backward(xp: ModuleType, dseen: Array, windows: Windows) -> Array:
    dcanvas = windows.canvas(xp, dseen[:, :, 0])
    for o, tap in enumerate(neighbour_taps(windows)):
        dcanvas[tap] += dseen[:, :, o]
    return windows.crop(xp, dcanvas)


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
    xp: ModuleType, differences: Array, likeness: Array, dexponent: Array, spread: Array,
    beta: Array,
) -> tuple[Array, Array]:  # fmt: skip
    """Back through exp(-contrast / 2 spread), where spread grows as β²: to the differences and β.

    Where the likeness is 0 the contrast may be infinite, and has no effect.
    """
    alive = (likeness != 0)[:, None]
    ddifferences = xp.where(alive, -dexponent[:, None] * differences / spread, 0)
    contrast = xp.square(differences).sum(axis=1)
    return ddifferences, xp.where(alive[:, 0], dexponent * contrast / spread / beta, 0).sum()


def bilateral(xp: ModuleType, differences: Array, distance: Array, theta: Array) -> Potential:
    w1, w2, alpha, beta, gamma = theta
    contrast = xp.square(differences).sum(axis=1)
    appearance = xp.exp(-(contrast / beta**2 + (distance / alpha) ** 2) / 2)
    smoothness = xp.exp(-((distance / gamma) ** 2) / 2)

    def backward(dkernel: Array) -> tuple[Array, Arrays]:
        dexponent = dkernel * w1 * appearance
        ddifferences, dbeta = through_contrast(
            xp, differences, appearance, dexponent, beta**2, beta
        )
        dw1, dw2 = (dkernel * appearance).sum(), (dkernel * smoothness).sum()
        dalpha = (dexponent * distance**2 / alpha**3).sum()
        dgamma = (dkernel * w2 * smoothness * distance**2 / gamma**3).sum()
        return ddifferences, (xp.stack([dw1, dw2, dalpha, dbeta, dgamma]),)

    return w1 * appearance + w2 * smoothness, backward


def intensity(xp: ModuleType, differences: Array, distance: Array, theta: Array) -> Potential:
    w1, beta = theta
    spread = differences.shape[1] * beta**2
    likeness = xp.exp(-xp.square(differences).sum(axis=1) / (2 * spread)) / distance**2

    def backward(dkernel: Array) -> tuple[Array, Arrays]:
        dexponent = dkernel * w1 * likeness
        ddifferences, dbeta = through_contrast(xp, differences, likeness, dexponent, spread, beta)
        return ddifferences, (xp.stack([(dkernel * likeness).sum(), dbeta]),)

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
                xp, units[layer], pairwise[2 * layer], dtotal, True, True, True
            )
            dpairwise = (dweight, dbias, *dpairwise)
        return xp.moveaxis(dunits[..., :-1], -1, 1), dpairwise

    return units[-1][..., 0], backward


def unary_composite(xp: ModuleType, unary: Array, scribbles: Array, strength: float) -> Array:
    certain = xp.where(one_hot(xp, scribbles, unary.shape[1]), strength, -strength)
    return xp.where(scribbles[:, None] < 0, unary, certain.astype(unary.dtype))


def message_passing(
    xp: ModuleType, kernel: Array, beliefs: Array, listens: Array, windows: Windows
) -> Array:
    canvas, taps = windows.pad(xp, beliefs), neighbour_taps(windows)
    return xp.where(listens, sum(kernel[:, o, None] * canvas[tap] for o, tap in enumerate(taps)), 0)


def message_passing_backward(
    xp: ModuleType, kernel: Array, beliefs: Array, dmessages: Array, need_dkernel: bool,
    windows: Windows,
) -> tuple[Array | None, Array]:  # fmt: skip
    """dkernel and dbeliefs."""
    canvas, dcanvas = windows.pad(xp, beliefs), windows.canvas(xp, beliefs)
    dkernel = xp.empty_like(kernel) if need_dkernel else None
    for o, tap in enumerate(neighbour_taps(windows)):
        dcanvas[tap] += dmessages * kernel[:, o, None]
        if dkernel is not None:
            dkernel[:, o] = (dmessages * canvas[tap]).sum(axis=1)
    return dkernel, windows.crop(xp, dcanvas)


def as_matrices(a: Array) -> Array:
    """(samples, classes, pixels)."""
    return a.reshape(*a.shape[:2], a.shape[2] * a.shape[3])


def compatibility_transform(xp: ModuleType, compatibility: Array, messages: Array) -> Array:
    """A 1×1 convolution."""
    return chunks.matmul(compatibility, as_matrices(messages)).reshape(messages.shape)


def crf_forward(
    xp: ModuleType, image: Array, unary: Array, scribbles: Array, compatibility: Array,
    pairwise: Arrays, potential: str, iterations: int, scribble_strength: float,
    windows: Windows, offsets: Array,
) -> Arrays:  # fmt: skip
    def affinities(image: Array) -> Array:
        return pairwise_potential(xp, image, pairwise, potential, windows, offsets)[0]

    def listen(beliefs: Array, kernel: Array, listens: Array) -> Array:
        return message_passing(xp, kernel, beliefs, listens, windows)

    scribbles = xp.asarray(scribbles)
    kernel = chunks.apply(affinities, image, whole=SAMPLE, cost=len(offsets))
    scores = xp.empty((iterations + 1, *unary.shape), dtype=unary.dtype)
    beliefs, messages = xp.empty_like(scores[1:]), xp.empty_like(scores[1:])
    scores[0] = unary_composite(xp, unary, scribbles, scribble_strength)
    for t in range(iterations):
        beliefs[t] = softmax_forward(xp, scores[t], axis=1)
        messages[t] = chunks.apply(listen, beliefs[t], kernel, scribbles[:, None] < 0, whole=SAMPLE)
        scores[t + 1] = scores[0] - compatibility_transform(xp, compatibility, messages[t])
    return scores[-1].copy(), kernel, scores, beliefs, messages


def crf_backward(
    xp: ModuleType, image: Array, scribbles: Array, compatibility: Array, pairwise: Arrays,
    kernel: Array, beliefs: Array, messages: Array, dy: Array,
    need_dimage: bool, need_dcompatibility: bool, need_dpairwise: tuple[bool, ...],
    potential: str, windows: Windows, offsets: Array,
) -> Gradients:  # fmt: skip
    need_dkernel = need_dimage or any(need_dpairwise)

    def samples(dy: Array, image: Array, listens: Array, kernel: Array, *steps: Array) -> Gradients:
        dscores, dunary = dy, dy
        dcompatibility, dkernel = xp.zeros_like(compatibility), xp.zeros_like(kernel)
        for believed, heard in reversed(list(zip(steps[::2], steps[1::2], strict=True))):
            if need_dcompatibility:
                pairs = chunks.matmul(as_matrices(dscores), as_matrices(heard).swapaxes(1, 2))
                dcompatibility -= pairs.sum(axis=0)
            dmessages = xp.where(listens, -compatibility_transform(xp, compatibility.T, dscores), 0)
            dstep, dbeliefs = message_passing_backward(
                xp, kernel, believed, dmessages, need_dkernel, windows
            )
            if need_dkernel:
                dkernel += dstep
            dscores = softmax_backward(xp, believed, dbeliefs, axis=1)
            dunary = dunary + dscores

        dimage, dpairwise = None, (None,) * len(pairwise)
        if need_dkernel:
            _, backward = pairwise_potential(xp, image, pairwise, potential, windows, offsets)
            ddifferences, dpairwise = backward(dkernel)
            if need_dimage:
                dimage = ddifferences.sum(axis=2) - neighbours_backward(xp, ddifferences, windows)
        return dimage, xp.where(listens, dunary, 0), None, dcompatibility, *dpairwise

    steps = (array for step in zip(beliefs, messages, strict=True) for array in step)
    return chunks.apply(
        samples, dy, image, xp.asarray(scribbles)[:, None] < 0, kernel, *steps,
        whole=SAMPLE, sums=1 + len(pairwise), cost=len(offsets),
    )  # fmt: skip
