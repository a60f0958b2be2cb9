"""What each visitor has on the server: uploads, cases and training, private behind a cookie."""

import re
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Request

from .limits import MB

T = TypeVar("T")

COOKIE = "refimpl_visitor"
_TOKEN = re.compile(r"[\w-]{32}", re.ASCII)


@dataclass(frozen=True)
class Quota:
    count: int
    size: int  # in bytes

    def holds(self, sizes: Iterable[int]) -> bool:
        listed = list(sizes)
        return len(listed) <= self.count and sum(listed) <= self.size


@dataclass
class _Item:
    owner: str
    value: object
    size: int
    used: float


class Store:
    """Objects under random ids, bounded in number, bytes and age. Any thread may use it.

    A visitor's newest object pushes out their own least recently used, and never anyone else's.
    """

    def __init__(
        self,
        each: Quota = Quota(64, 512 * MB),
        total: Quota = Quota(4096, 2048 * MB),
        seconds: float = 2 * 3600,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._each, self._total, self._seconds, self._clock = each, total, seconds, clock
        self._items: dict[str, _Item] = {}  # the least recently used comes first
        self._lock = threading.Lock()

    def put(self, owner: str, value: object, size: int) -> str:
        if size > self._each.size:
            raise HTTPException(
                413,
                f"this needs {size / MB:,.0f} MB of the server's memory, "
                f"and a visitor may have {self._each.size // MB} MB.",
            )
        with self._lock:
            self._expire()
            own = {key: item.size for key, item in self._items.items() if item.owner == owner}
            others = [item.size for item in self._items.values() if item.owner != owner]
            if not self._total.holds([*others, size]):
                raise HTTPException(
                    429, "the server's memory is full of other visitors' uploads. Try again later."
                )
            while not (
                self._each.holds([*own.values(), size])
                and self._total.holds([*others, *own.values(), size])
            ):
                oldest = next(iter(own))
                del own[oldest], self._items[oldest]
            key = secrets.token_hex(8)
            self._items[key] = _Item(owner, value, size, self._clock())
        return key

    def get(self, owner: str, key: str) -> object | None:
        with self._lock:
            self._expire()
            item = self._items.get(key)
            if item is None or item.owner != owner:
                return None
            item.used = self._clock()
            self._items[key] = self._items.pop(key)
            return item.value

    def drop(self, owner: str, key: str) -> None:
        with self._lock:
            if key in self._items and self._items[key].owner == owner:
                del self._items[key]

    def _expire(self) -> None:
        cutoff = self._clock() - self._seconds
        while self._items and self._items[oldest := next(iter(self._items))].used < cutoff:
            del self._items[oldest]


@dataclass(frozen=True)
class Visitor:
    """One browser's view of the store."""

    token: str
    store: Store

    def put(self, value: object, size: int) -> str:
        """Keep `value`, which takes `size` bytes, and return its id."""
        return self.store.put(self.token, value, size)

    def get(self, key: str, kind: type[T]) -> T:
        """What this visitor put under `key`. Another's id gets the same 404 as an unknown one."""
        value = self.store.get(self.token, key)
        if not isinstance(value, kind):
            raise HTTPException(
                404,
                "this link needs an upload that is not here. An upload stays with the browser "
                "that sent it, until it has been unused for two hours or the server stops.",
            )
        return value

    def drop(self, key: str) -> None:
        self.store.drop(self.token, key)


def token_of(cookie: str | None) -> str:
    """The token in a cookie, or a new one if it holds none of ours."""
    return cookie if cookie and _TOKEN.fullmatch(cookie) else secrets.token_urlsafe(24)


async def current_visitor(request: Request) -> Visitor:
    return Visitor(request.state.token, request.app.state.store)


CurrentVisitor = Annotated[Visitor, Depends(current_visitor)]
