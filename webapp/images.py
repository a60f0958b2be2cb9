"""Arrays as PNG images."""

import base64
import io

import numpy as np
from PIL import Image, ImageColor

from refimpl.core import Array
from refimpl.figures.heatmaps import SIGNED


def png(pixels: Array) -> str:
    """A data: URL of (rows, columns, channels) in 0 to 255."""
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def signed_colours(values: Array, limit: float) -> Array:
    """Red, green and blue along a new last axis, on the scale from −limit to limit."""
    stops, colours = zip(*((at, ImageColor.getrgb(str(c))) for at, c in SIGNED), strict=True)
    shares = np.nan_to_num(values / (limit or 1)) / 2 + 0.5
    return np.stack([np.interp(shares, stops, channel) for channel in np.transpose(colours)], -1)
