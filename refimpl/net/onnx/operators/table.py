"""The table of translators, by operator."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..translation import Translator

F = TypeVar("F", bound=Callable[..., Any])

TRANSLATORS: dict[str, Translator] = {}
ALL = 2**31  # outputs


def translates(*types: str, gives: int = 1, **only: Callable[[Any], bool]) -> Callable[[F], F]:
    def register(function: F) -> F:
        TRANSLATORS.update(dict.fromkeys(types, Translator(function, gives, only)))
        return function

    return register
