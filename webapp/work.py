"""Where the server's work runs, so that slow work never stands in the way of a click."""

import asyncio
import gc
import sys
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, Protocol, TypeVar

import numpy as np
from fastapi import HTTPException, Request

from refimpl.core import DefinitionError, RefimplError
from refimpl.core.usercode import explain_error

from .visitors import Quota

T = TypeVar("T")

_PATIENCE = 0.25  # seconds between looks at whether a visitor is still waiting


class Lane:
    """A queue with a few threads. Python runs one thread at a time, so more would only crowd."""

    def __init__(self, name: str, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, name)

    async def run(self, request: Request, work: Callable[[], T]) -> T:
        """What `work` gives. It is dropped if its visitor leaves before its turn comes."""
        job = self._pool.submit(explained, work)
        waiting = asyncio.wrap_future(job)
        while not (await asyncio.wait([waiting], timeout=_PATIENCE))[0]:
            # Asking would swallow a piece of any body that is still to be read.
            if request.method == "GET" and await request.is_disconnected() and job.cancel():
                raise HTTPException(408, "the browser stopped waiting.")
        return waiting.result()


class Lanes:
    def __init__(self) -> None:
        self.clicks = Lane("clicks", 2)  # milliseconds
        self.pages = Lane("pages", 2)  # hundredths of a second
        self.slopes = Lane("slopes", 1)  # tenths of a second, while a click waits
        self.traces = Lane("traces", 1)  # a second or two, while a click waits
        self.checks = Lane("checks", 1)  # tenths of a second, and nobody waits
        self.long_checks = Lane("long checks", 1)  # seconds
        self.large = Lane("large", 2)  # large arrays, and compiling


def favour_clicks() -> None:
    """Tune the interpreter, in a process that is nothing but the server."""
    # A click needs the interpreter many times, and each time waits this long for a busy thread.
    sys.setswitchinterval(0.002)
    # A full collection stops every thread while it walks the traces, so it should be rare.
    gc.freeze()
    gc.set_threshold(20_000, 10, 25)


def explained(work: Callable[[], T]) -> T:
    """Any error that a visitor, or the author of a layer, can mend becomes a RefimplError."""
    try:
        with np.errstate(all="ignore"):  # a visitor's numbers may overflow, and the page shows it
            return work()
    except RefimplError:
        raise
    except Exception as error:
        if message := explain_error(error):
            raise DefinitionError(message) from error
        raise


class Sized(Protocol):
    @property
    def size(self) -> int: ...


S = TypeVar("S", bound=Sized)


class Cache(Generic[S]):
    """The most recently used results, within a quota. Their sizes may grow as they are used."""

    def __init__(self, quota: Quota) -> None:
        self._quota = quota
        self._items: dict[Hashable, S] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> S | None:
        with self._lock:
            if key in self._items:
                self._items[key] = self._items.pop(key)
            return self._items.get(key)

    def add(self, key: Hashable, value: S) -> S:
        """The value that is kept, which is another's if another came first."""
        with self._lock:
            kept = self._items.setdefault(key, value)
            while len(self._items) > 1 and not self._quota.holds(
                each.size for each in self._items.values()
            ):
                del self._items[next(iter(self._items))]
            return kept
