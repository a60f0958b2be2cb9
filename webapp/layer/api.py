"""The JSON routes that the page itself calls. Each takes the page's own query."""

from functools import partial
from urllib.parse import parse_qsl, quote, urlsplit

from fastapi import APIRouter, Request, Response

from refimpl.core import InputError

from ..errors import REFUSALS
from ..limits import CELL_STEPS
from ..uploads import BODY, is_image, read_body
from ..visitors import CurrentVisitor
from . import downloads
from .arrays import find_array
from .bringing import Brought, bring
from .explaining import CellInfo, WriteInfo, click, needs_a_run, traced, write
from .inspection import TRACE
from .settings import PARAMETERS
from .slopes import SlopeInfo, slope
from .state import CurrentPage, Page, open_page, page_query

router = APIRouter(prefix="/api/page/{name}", tags=["page"], responses=REFUSALS)

_QUICK_TRACE = 5_000  # steps of the forward loops
_QUICK_UPLOAD = 100_000  # bytes
QUERY = {
    "parameters": [{"name": n, "in": "query", "schema": {"type": "string"}} for n in PARAMETERS]
}


@router.get("/cell", openapi_extra=QUERY)
async def get_cell(page: CurrentPage) -> CellInfo:
    """The arithmetic that made `cell`, or for a cell of an input, what it affects."""
    found, cell = page.found, page.view.cell
    await _trace_first(page)
    lane = page.lanes.large if needs_a_run(found, cell) else page.lanes.clicks
    return await lane.run(page.request, partial(click, found, cell))


@router.get("/write", openapi_extra=QUERY)
async def get_write(page: CurrentPage) -> WriteInfo:
    """One statement of the loops that writes to a cell. `write` is forward:1 for the first."""
    await _trace_first(page)
    work = partial(write, page.found, page.view.write, page.slices)
    return await page.lanes.clicks.run(page.request, work)


@router.get("/slope", openapi_extra=QUERY)
async def get_slope(page: CurrentPage) -> SlopeInfo:
    """Finite differences at `cell`, which is of an input or of its gradient."""
    return await page.run(page.lanes.slopes, partial(slope, page.found, page.view.cell))


@router.get("/case", openapi_extra=QUERY, response_class=Response)
async def get_case(page: CurrentPage) -> Response:
    """The page's numbers as a case file."""
    body = await page.run(page.lanes.pages, partial(downloads.case_file, page.found))
    return _attachment(
        body, f"{page.found.case.layer.name}.safetensors", "application/octet-stream"
    )


@router.get("/script", openapi_extra=QUERY, response_class=Response)
async def get_script(page: CurrentPage) -> Response:
    """Python that computes the page's numbers."""
    if page.secret:
        raise InputError("the script would give the bug away. Solve the puzzle first.")
    text = await page.lanes.pages.run(page.request, partial(downloads.script, page.found))
    return _attachment(text.encode(), f"run_{page.found.case.layer.name}.py", "text/x-python")


@router.post("/arrays/{array}", openapi_extra=QUERY | BODY)
async def upload(array: str, page: CurrentPage, visitor: CurrentVisitor) -> Brought:
    """The link to a page on which the body replaces an input or an upstream gradient.

    The body is a table, a .npy file or an image. A case file replaces the whole case.
    """
    request, found = page.request, page.found
    into = find_array(array, [*found.group("input"), *found.group("grad_output")])
    raw = await read_body(request)
    work = partial(bring, raw, found.case.layer.name, into, page_query(request), visitor)
    lane = page.lanes.large if len(raw) > _QUICK_UPLOAD or is_image(raw) else page.lanes.pages
    brought = await lane.run(request, work)
    await _try_link(request, brought.url, visitor)
    return brought


async def _trace_first(page: Page) -> None:
    if not page.found.has(TRACE):
        long = _QUICK_TRACE < page.found.operations <= CELL_STEPS
        lane = page.lanes.traces if long else page.lanes.pages
        await lane.run(page.request, partial(traced, page.found))


async def _try_link(request: Request, url: str, visitor: CurrentVisitor) -> None:
    """Numbers that do not fit are refused now, while the visitor still has the page they had."""
    link = urlsplit(url)
    await open_page(request, link.path.rpartition("/")[2], parse_qsl(link.query), visitor)


def _attachment(body: bytes, filename: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(filename)}"}
    return Response(body, media_type=media_type, headers=headers)
