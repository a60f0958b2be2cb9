"""The page's state, as its URL holds it."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Query

from refimpl import data
from refimpl.core import InputError, LimitError
from refimpl.core.names import find_name
from refimpl.faults import find_fault
from refimpl.faults.fault import Fault
from refimpl.training import Recipe

from .budget import MOST_STEPS

UPLOADED = "@"  # begins the id of a visitor's own model or picture


@dataclass(frozen=True)
class State:
    model: str  # a built-in one's name, or an upload
    recipe: Recipe | None  # of a built-in one
    fault: Fault | None
    step: int
    picture: str
    target: int | None  # the class whose gradient is shown. None is the likeliest
    node: str
    tab: str  # two tabs of one browser train apart

    @property
    def net_key(self) -> tuple[object, ...]:
        """All that decides the net, but for how long it has been trained."""
        return self.model, self.recipe, self.fault, self.tab


def read_state(
    model: str = "", init: str = "", activation: str = "", optimizer: str = "", lr: str = "",
    seed: str = "", fault: str = "", step: str = "", picture: str = "",
    target: Annotated[str, Query(alias="class")] = "", node: str = "", tab: str = "",
) -> State:  # fmt: skip
    """Every parameter is text, so that a mistake in it gets a message of our own."""
    recipe = None
    if not model.startswith(UPLOADED):
        words = {"init": init, "activation": activation, "optimizer": optimizer}
        recipe = Recipe.of(
            model or "lenet", **{name: word or None for name, word in words.items()},
            lr=_number("lr", lr, float, 1000), seed=_number("seed", seed, int, 2**32),
        )  # fmt: skip
    if picture and not picture.startswith(UPLOADED):
        picture = find_name(picture, data.GARMENTS + data.PHOTOGRAPHS, "picture")
    return State(
        recipe.model if recipe else model, recipe, find_fault(fault) if fault else None,
        (recipe and _number("step", step, int, MOST_STEPS)) or 0, picture,
        _number("class", target, int, 10**7), node, tab[:32],
    )  # fmt: skip


def _number(name: str, text: str, kind: type, most: int) -> Any:
    if not text.strip():
        return None
    try:
        number = kind(text)
    except ValueError:
        expected = "a whole number" if kind is int else "a number, such as 0.01 or 1e-3"
        raise InputError(f"{name} must be {expected}, but is {text[:40]!r}.") from None
    if not 0 <= number <= most:
        raise LimitError(f"{name} is {text[:40]}, but the web app goes from 0 to {most:,}.")
    return number


CurrentState = Annotated[State, Depends(read_state)]
