"""The table of translators, by operator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
Test = Callable[[Any], bool] | None  # of an attribute's value. None lets any through


@dataclass(frozen=True)
class Translator:
    """`function(translation, *inputs, **attributes)` returns the blobs of the outputs."""

    function: Callable[..., Any]
    gives: int  # how many of the operator's outputs
    tests: Mapping[str, Test]  # these attributes are allowed too, if the function takes `**`


TRANSLATORS: dict[str, Translator] = {}
ALL = 2**31  # outputs


def translates(*types: str, gives: int = 1, **tests: Test) -> Callable[[F], F]:
    def register(function: F) -> F:
        TRANSLATORS.update(dict.fromkeys(types, Translator(function, gives, tests)))
        return function

    return register
