"""Real sample images. LICENSES.md, beside this file, has their credits and terms."""

from pathlib import Path
from typing import Literal

import numpy as np

from refimpl.core import Array, InputError
from refimpl.core.names import find_name

from .idx import idx_images

__all__ = ["GARMENTS", "PHOTOGRAPHS", "fashion_mnist", "idx_images", "photograph", "picture"]

GARMENTS = (
    "t-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot",
)  # fmt: skip
PHOTOGRAPHS = ("astronaut", "cat")

_FOLDER = Path(__file__).parent


def fashion_mnist(split: Literal["train", "test"] = "train") -> tuple[Array, Array]:
    """Images (N, 1, 28, 28) of uint8, and labels that index GARMENTS: 5,000, or 1,000 to test."""
    return idx_images(_FOLDER / "fashion-mnist", split)


def photograph(name: str) -> Array:
    """One of PHOTOGRAPHS, as (3, 224, 224) of uint8."""
    from PIL import Image

    with Image.open(_FOLDER / f"{find_name(name, PHOTOGRAPHS, 'photograph')}.png") as image:
        return np.array(image).transpose(2, 0, 1)


def picture(name: str, shrink: int = 1) -> Array:
    """Planes of 28 / `shrink` pixels a side, scaled to [-1, 1], to feed a layer with.

    They are a photograph's red, green and blue, or eight garments of one kind.
    """
    name = find_name(name, GARMENTS + PHOTOGRAPHS, "picture")
    if shrink not in (1, 2, 4):
        raise InputError(f"shrink must be 1, 2 or 4, but is {shrink!r}.")
    if name in PHOTOGRAPHS:
        planes = photograph(name)
    else:
        images, labels = fashion_mnist("test")
        planes = images[labels == GARMENTS.index(name)][:8, 0]
    side = 28 // shrink
    block = planes.shape[-1] // side
    return planes.reshape(-1, side, block, side, block).mean(axis=(2, 4)) / 127.5 - 1
