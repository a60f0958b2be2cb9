"""What every route of a layer's page begins with: its query, read and then worked out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Request

from ..visitors import CurrentVisitor, Visitor
from ..work import Cache, Lane, Lanes
from .grids import Slices, read_slices
from .inspection import LARGE, SMALL, Inspection, inspect
from .puzzles import Puzzle
from .settings import RANDOM, Settings, View, read_query

T = TypeVar("T")
Query = list[tuple[str, str]]


@dataclass(frozen=True)
class Page:
    request: Request
    found: Inspection
    view: View

    @property
    def puzzle(self) -> Puzzle | None:
        fault, number = self.found.settings.fault, self.view.puzzle
        return Puzzle.of(fault, number, self.view.guess) if fault and number is not None else None

    @property
    def secret(self) -> bool:
        """Whether the planted fault must not be named or shown."""
        return self.puzzle is not None and not self.puzzle.solved

    @property
    def slices(self) -> Slices:
        return read_slices([self.view.cell, *self.view.slices], self.found.arrays)

    @property
    def lanes(self) -> Lanes:
        lanes: Lanes = self.request.app.state.lanes
        return lanes

    async def run(self, lane: Lane, work: Callable[[], T]) -> T:
        """In `lane`, unless the case is so large that it would hold that lane up."""
        return await (self.lanes.large if self.found.elements > LARGE else lane).run(
            self.request, work
        )

    async def run_check(self, work: Callable[[], T]) -> T:
        """Small cases have a lane of their own, so that they do not wait behind pictures."""
        small = self.found.elements <= SMALL
        return await self.run(self.lanes.checks if small else self.lanes.long_checks, work)


def page_query(request: Request) -> Query:
    """A page with no query at all opens on the layer's example, whose numbers can be read."""
    return request.query_params.multi_items() or [("input", RANDOM)]


async def open_page(request: Request, name: str, query: Query, visitor: Visitor) -> Page:
    settings, view = read_query(name, query, visitor, request.app.state.opened)
    return Page(request, await inspected(request, settings), view)


async def inspected(request: Request, settings: Settings) -> Inspection:
    """The key holds a visitor's uploads themselves, so only their owner can ever make it."""
    cache: Cache[Inspection] = request.app.state.inspections
    lanes: Lanes = request.app.state.lanes
    slow = settings.backend in ("numba", "cupy") or settings.stored_elements > LARGE
    return cache.get(settings) or await (lanes.large if slow else lanes.pages).run(
        request, lambda: cache.get(settings) or cache.add(settings, inspect(settings))
    )


async def current_page(name: str, request: Request, visitor: CurrentVisitor) -> Page:
    return await open_page(request, name, page_query(request), visitor)


CurrentPage = Annotated[Page, Depends(current_page)]
