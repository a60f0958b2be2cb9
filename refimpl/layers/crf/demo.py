"""A job for the CRF: a noisy segmentation of a real picture."""

import numpy as np

from refimpl.core import Array


def noisy_segmentation(
    image: Array, rng: np.random.Generator, wrong: float = 0.2
) -> tuple[Array, Array]:
    """The true classes of images (bright or dark), and unary scores with a share of them wrong."""
    brightness = image.mean(axis=1)
    truth = (brightness > brightness.mean()).astype(np.int64)
    guess = truth ^ (rng.random(truth.shape) < wrong)
    return truth, np.stack([0.5 - guess, guess - 0.5], axis=1)


def starting_parameters(potential: str, channels: int) -> list[Array]:
    """Pairwise parameters that smooth a picture with values in [-1, 1], and respect its edges."""
    if potential == "bilateral":
        return [np.array([0.8, 0.05, 3.0, 0.2 * channels**0.5, 1.0])]
    if potential == "intensity":
        return [np.array([2.0, 0.4])]
    # Two units for each channel add up to the size of its difference, which weakens the link.
    differences = np.eye(channels, channels + 1)
    weight = np.concatenate([differences, -differences])
    return [
        weight,
        np.full(len(weight), 0.01),
        np.full((1, len(weight)), -1 / channels),
        np.ones(1),
    ]
