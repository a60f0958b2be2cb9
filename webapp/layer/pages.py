"""The HTML routes of a layer: its page, and the slower parts that arrive after it."""

from functools import partial
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from refimpl import LAYERS, RefimplError
from refimpl.core.description import describe

from ..errors import find_layer, message_of, status_of
from ..rendering import render
from ..visitors import CurrentVisitor
from .checking import check, checked_gradients
from .comparing import beside_the_reference, compare, has_rival
from .explaining import first_cell
from .form import option_fields, page_fields
from .grids import grid
from .puzzles import new_puzzle, without_diagnosis
from .state import CurrentPage, Page, open_page, page_query
from .views import views

router = APIRouter(include_in_schema=False)


@router.get("/layers/{name}")
async def layer_page(name: str, request: Request, visitor: CurrentVisitor) -> Response:
    query = page_query(request)
    try:
        page = await open_page(request, name, query, visitor)
        return await page.lanes.pages.run(request, partial(_whole_page, page))
    except (RefimplError, HTTPException) as error:
        # The form stays, so that the mistake can be mended.
        cls = find_layer(name)
        return render(
            request, "layer.html", status_of(error),
            problem=message_of(error), layer=describe(cls), source=cls, page=None,
            options=option_fields(cls, query, None), settings=page_fields(cls, query, None),
        )  # fmt: skip


def _whole_page(page: Page) -> Response:
    found, query, slices = page.found, page_query(page.request), page.slices
    cls = found.settings.cls
    return render(
        page.request, "layer.html",
        problem="", layer=describe(cls), source=cls if page.secret else type(found.run.layer),
        page=page,
        options=option_fields(cls, query, found), settings=page_fields(cls, query, found),
        grids={each.key: grid(each, slices) for each in found.arrays},
        views=found.once("views", views), has_rival=has_rival(found), first_cell=first_cell(found),
    )  # fmt: skip


@router.get("/layers/{name}/check")
async def check_part(page: CurrentPage) -> Response:
    def work() -> Response:
        report = check(page.found)
        if page.secret and page.puzzle and not page.puzzle.guess:  # a wrong guess earns the hint
            report = without_diagnosis(report)
        gradients = checked_gradients(page.found, report, page.slices)
        return render(page.request, "check.html", page=page, report=report, gradients=gradients)

    if page.found.has("check"):
        return await page.lanes.pages.run(page.request, work)
    return await page.run_check(work)


@router.get("/layers/{name}/versions")
async def versions_part(page: CurrentPage) -> Response:
    def work() -> Response:
        comparison = compare(page.found, page.view.compare, page.slices)
        return render(page.request, "versions.html", page=page, comparison=comparison)

    compiles = page.view.compare.casefold() in ("numba", "cupy")
    return await (page.run(page.lanes.large, work) if compiles else page.run_check(work))


@router.get("/layers/{name}/reference")
async def reference_part(page: CurrentPage) -> Response:
    def work() -> Response:
        differences = beside_the_reference(page.found, page.slices)
        return render(page.request, "rival.html", differences=differences)

    return await page.run(page.lanes.pages, work)


@router.get("/puzzle")
async def puzzle(layer: str = "") -> Response:
    cls, number = new_puzzle(LAYERS.get(layer))
    return RedirectResponse(f"/layers/{quote(cls.__name__)}?puzzle={number}")
