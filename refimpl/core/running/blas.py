"""Holding BLAS to one thread, while chunks.py has threads of its own at work."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any


class _Threads:
    """BLAS's thread count, which is one setting for the process: the last user puts it back."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.allowed: list[int] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_users)

    @cached_property
    def libraries(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas").lib_controllers

    @contextmanager
    def on_one_thread(self) -> Iterator[list[int]]:
        """Gives the threads that each library had."""
        with self.lock:
            if not self.users:
                self.allowed = [library.get_num_threads() for library in self.libraries]
            self.users += 1
            self._set([1] * len(self.libraries))  # every time: some builds keep it for each thread
        try:
            yield self.allowed
        finally:
            with self.lock:
                if self.users == 1:
                    self._set(self.allowed)
                self.users -= 1

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self.libraries, counts, strict=True):
            if library.get_num_threads() != count:
                # Newer threadpoolctl ignores all but the first thread to call it, until released.
                release = getattr(library, "clear_controlling_thread", lambda force: None)
                release(force=True)
                library.set_num_threads(count)
                release(force=True)

    def _forget_users(self) -> None:
        if self.users:
            self._set(self.allowed)
        self.lock, self.users = threading.Lock(), 0


on_one_thread = _Threads().on_one_thread
