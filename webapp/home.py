"""The home page: a live example, three guided starts, and the gallery."""

import random
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from fastapi import APIRouter, Request, Response
from PIL import ImageColor

from refimpl import LAYERS, Layer
from refimpl.core import Array
from refimpl.core.description import describe
from refimpl.data import GARMENTS
from refimpl.figures.heatmaps import SIGNED
from refimpl.figures.mosaic import Mosaic

from .layer.arrays import largest
from .layer.explaining import first_cell
from .layer.grids import grid
from .layer.inspection import inspect
from .layer.settings import OPENED, Settings, case_url
from .layer.state import inspected
from .layer.views import png
from .rendering import render

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Thumbnail:
    url: str
    side: int  # the longer one, in cells


@router.get("/")
async def home(request: Request) -> Response:
    found = await inspected(request, Settings(next(iter(LAYERS.values()))))
    opened = request.app.state.opened

    def work() -> Response:
        return render(
            request, "home.html",
            found=found, grids={each.key: grid(each, {}) for each in found.arrays},
            first_cell=first_cell(found), thumbnails=thumbnails,
            opened=opened, opened_url=opened and case_url(opened, OPENED),
        )  # fmt: skip

    response: Response = await request.app.state.lanes.pages.run(request, work)
    return response


@lru_cache(maxsize=256)
def thumbnails(cls: type[Layer]) -> list[Thumbnail]:
    """Small pictures of the layer's main input, its output, and that input's gradient."""
    garment = random.Random(describe(cls).family).choice(GARMENTS)
    try:
        found = inspect(Settings(cls, input=garment))
    except Exception:  # its own page will say what is wrong with it
        return []
    gradients = found.group("grad_input")
    main = gradients[0].position if gradients else 0
    x = next(each for each in found.group("input") if each.position == main)
    return [_thumbnail(each.array) for each in (x, found.group("output")[0], *gradients[:1])]


def _thumbnail(array: Array) -> Thumbnail:
    plane = array.squeeze()
    if plane.size and plane.ndim > 2:  # the one through the two longest axes
        longest = np.argsort(plane.shape, kind="stable")[-2:]
        plane = plane[tuple(slice(None) if a in longest else 0 for a in range(plane.ndim))]
    values = Mosaic.of(plane.shape).arrange(plane.astype(float), np.nan)
    shares = np.nan_to_num(values / (largest(values) or 1)) / 2 + 0.5
    stops = np.array([stop for stop, _ in SIGNED])
    colours = np.array([ImageColor.getrgb(str(colour)) for _, colour in SIGNED])
    channels = [np.interp(shares, stops, channel) for channel in colours.T]
    pixels = np.stack([*channels, 255 * ~np.isnan(values)], axis=-1).astype(np.uint8)
    return Thumbnail(png(pixels), max(values.shape))
