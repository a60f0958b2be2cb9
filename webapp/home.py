"""The home page: a live example, three guided starts, and the gallery."""

from functools import lru_cache

import numpy as np
from fastapi import APIRouter, Request, Response
from PIL import ImageColor

from refimpl import LAYERS, Layer
from refimpl.core import Array
from refimpl.figures.heatmaps import SIGNED
from refimpl.figures.mosaic import Mosaic

from .layer.explaining import first_cell
from .layer.grids import grid, largest
from .layer.inspection import inspect
from .layer.settings import OPENED, Settings, case_url
from .layer.state import inspected
from .layer.views import png
from .rendering import render

router = APIRouter(include_in_schema=False)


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
def thumbnails(cls: type[Layer]) -> list[str]:
    """Small pictures of the layer's main input, its output, and that input's gradient."""
    try:
        found = inspect(Settings(cls, input=""))
    except Exception:  # its own page will say what is wrong with it
        return []
    gradients = found.group("grad_input")
    main = gradients[0].position if gradients else 0
    x = next(each for each in found.group("input") if each.position == main)
    return [_picture(each.array) for each in (x, found.group("output")[0], *gradients[:1])]


def _picture(array: Array) -> str:
    plane = array[(0,) * (array.ndim - 2)] if array.size and array.ndim > 2 else array
    values = Mosaic.of(plane.shape).arrange(plane.astype(float), np.nan)
    shares = np.nan_to_num(values / (largest(values) or 1)) / 2 + 0.5
    stops = np.array([stop for stop, _ in SIGNED])
    colours = np.array([ImageColor.getrgb(str(colour)) for _, colour in SIGNED])
    channels = [np.interp(shares, stops, channel) for channel in colours.T]
    return png(np.stack([*channels, 255 * ~np.isnan(values)], axis=-1).astype(np.uint8))
