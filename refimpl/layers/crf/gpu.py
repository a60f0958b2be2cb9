"""Mean-field inference on the GPU: the launches of kernels.cu, with cuBLAS for the products."""

import math
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from refimpl.core import Array, Gradients
from refimpl.core.running.cuda import Kernels

from ..activation.gpu import relu_backward, relu_forward, softmax_backward, softmax_forward
from ..axes import around
from ..launching import channel_total, like
from .loops import LEAK

launch = Kernels(Path(__file__).with_name("kernels.cu")).launch

Arrays = tuple[Array, ...]


@dataclass(frozen=True)
class Neighbourhood:
    """As in kernels.cu."""

    height: int
    width: int
    side: int
    count: int

    @classmethod
    def of(cls, image: Array, side: int) -> "Neighbourhood":
        return cls(image.shape[2], image.shape[3], side, side**2 - 1)


def pairwise_feature(xp: ModuleType, image: Array, near: Neighbourhood) -> Array:
    samples, channels, pixels = around(image.shape, 1)
    pairs = samples * near.count * pixels
    units = like(xp, image, (channels + 1, pairs))
    launch("pairwise_feature", pairs, image=image, units=units, channels=channels, around=near)
    return units


def perceptron(xp: ModuleType, units: Array, pairwise: Arrays) -> list[Array]:
    """The freeform potential: the units of every layer, with a column for each pair."""
    found = [units]
    for weight, bias in zip(pairwise[::2], pairwise[1::2], strict=True):
        found.append(relu_forward(xp, weight @ found[-1] + bias[:, None], LEAK))
    return found


def perceptron_backward(
    xp: ModuleType, units: Array, pairwise: Arrays, dkernel: Array
) -> tuple[Array, Arrays]:
    found = perceptron(xp, units, pairwise)
    dunits = dkernel.reshape(1, dkernel.size)
    dpairwise: Arrays = ()
    for layer in reversed(range(len(found) - 1)):
        dtotal = relu_backward(xp, found[layer + 1], dunits, LEAK)
        dbias = channel_total(xp, (1, *dtotal.shape), dtotal)
        dpairwise = (dtotal @ found[layer].T, dbias, *dpairwise)
        dunits = pairwise[2 * layer].T @ dtotal
    return dunits, dpairwise


def pairwise_potential(
    xp: ModuleType, image: Array, pairwise: Arrays, potential: str, near: Neighbourhood
) -> Array:
    units = pairwise_feature(xp, image, near)
    shape = len(image), near.count, *image.shape[2:]
    if potential == "freeform":
        return perceptron(xp, units, pairwise)[-1].reshape(shape)
    kernel = like(xp, image, shape)
    launch(
        "gaussian",
        kernel.size,
        units=units,
        theta=pairwise[0],
        kernel=kernel,
        channels=image.shape[1],
        bilateral=potential == "bilateral",
    )
    return kernel


def pairwise_potential_backward(
    xp: ModuleType,
    image: Array,
    pairwise: Arrays,
    dkernel: Array,
    need_dimage: bool,
    potential: str,
    near: Neighbourhood,
) -> tuple[Array | None, Arrays]:
    units, channels, pairs = pairwise_feature(xp, image, near), image.shape[1], dkernel.size
    if potential == "freeform":
        dunits, dpairwise = perceptron_backward(xp, units, pairwise, dkernel)
    else:
        (theta,) = pairwise
        dunits, terms = like(xp, units, (channels, pairs)), like(xp, theta, (len(theta), pairs))
        launch(
            "gaussian_backward",
            pairs,
            units=units,
            theta=theta,
            dkernel=dkernel,
            dunits=dunits,
            terms=terms,
            channels=channels,
            bilateral=potential == "bilateral",
        )
        dpairwise = (channel_total(xp, (1, *terms.shape), terms),)
    if not need_dimage:
        return None, dpairwise
    dimage = like(xp, image)
    launch(
        "pairwise_feature_backward",
        dimage.size,
        dunits=dunits,
        dimage=dimage,
        pairs=pairs,
        channels=channels,
        around=near,
    )
    return dimage, dpairwise


def flat(maps: Array) -> Array:
    """(samples, classes, pixels)."""
    return maps.reshape(around(maps.shape, 1))


def compatibility_transform(compatibility: Array, messages: Array) -> Array:
    return (compatibility @ flat(messages)).reshape(messages.shape)


def crf_forward(
    xp: ModuleType,
    image: Array,
    unary: Array,
    scribbles: Array,
    compatibility: Array,
    pairwise: Arrays,
    potential: str,
    kernel_size: int,
    iterations: int,
    scribble_strength: float,
) -> Arrays:
    scribbles, near = xp.asarray(scribbles), Neighbourhood.of(image, kernel_size)
    classes = unary.shape[1]
    kernel = pairwise_potential(xp, image, pairwise, potential, near)
    scores = like(xp, unary, (iterations + 1, *unary.shape))
    beliefs, messages = like(xp, scores[1:]), like(xp, scores[1:])
    launch(
        "unary_composite",
        unary.size,
        unary=unary,
        scribbles=scribbles,
        scores=scores[0],
        classes=classes,
        pixels=math.prod(unary.shape[2:]),
        strength=scribble_strength,
    )
    for t in range(iterations):
        beliefs[t] = softmax_forward(xp, scores[t], axis=1)
        launch(
            "message_passing",
            unary.size,
            kernel=kernel,
            beliefs=beliefs[t],
            scribbles=scribbles,
            messages=messages[t],
            classes=classes,
            around=near,
        )
        scores[t + 1] = scores[0] - compatibility_transform(compatibility, messages[t])
    return scores[-1], kernel, scores, beliefs, messages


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
    need_dimage: bool,
    need_dcompatibility: bool,
    need_dpairwise: tuple[bool, ...],
    potential: str,
    kernel_size: int,
) -> Gradients:
    listens, near = xp.asarray(scribbles)[:, None] < 0, Neighbourhood.of(image, kernel_size)
    classes, need_dkernel = dy.shape[1], need_dimage or any(need_dpairwise)
    dscores = dunary = dy
    dcompatibility, dkernel = (xp.zeros(a.shape, a.dtype) for a in (compatibility, kernel))
    dbeliefs = like(xp, dy)
    for t in reversed(range(len(beliefs))):
        if need_dcompatibility:
            dcompatibility -= (flat(dscores) @ flat(messages[t]).swapaxes(1, 2)).sum(axis=0)
        dmessages = xp.where(listens, compatibility_transform(-compatibility.T, dscores), 0)
        if need_dkernel:
            launch(
                "message_passing_dkernel",
                dkernel.size,
                beliefs=beliefs[t],
                dmessages=dmessages,
                dkernel=dkernel,
                classes=classes,
                around=near,
            )
        launch(
            "message_passing_dbeliefs",
            dbeliefs.size,
            kernel=kernel,
            dmessages=dmessages,
            dbeliefs=dbeliefs,
            classes=classes,
            around=near,
        )
        dscores = softmax_backward(xp, beliefs[t], dbeliefs, axis=1)
        dunary = dunary + dscores

    dimage, dpairwise = None, (None,) * len(pairwise)
    if need_dkernel:
        dimage, dpairwise = pairwise_potential_backward(
            xp, image, pairwise, dkernel, need_dimage, potential, near
        )
    return dimage, xp.where(listens, dunary, 0), None, dcompatibility, *dpairwise
