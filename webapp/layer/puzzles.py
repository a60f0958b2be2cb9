"""Planted faults, and "find the bug", where a number stands for a fault and does not name it."""

import random
from dataclasses import dataclass, replace
from urllib.parse import quote

from refimpl import LAYERS, Layer, Report
from refimpl.core import InputError
from refimpl.faults import FAULTS, Fault


@dataclass(frozen=True)
class Puzzle:
    suspects: tuple[Fault, ...]
    guess: Fault | None
    solved: bool

    @classmethod
    def of(cls, answer: Fault, guess: str) -> "Puzzle":
        suspects = suspects_of(answer.layer)
        guessed = next((each for each in suspects if each.name == guess), None)
        return cls(suspects, guessed, guessed is answer)


def faults_of(cls: type[Layer]) -> dict[str, Fault]:
    return {name: fault for name, fault in FAULTS.items() if fault.layer is cls}


def suspects_of(cls: type[Layer]) -> tuple[Fault, ...]:
    """The faults that a gradient check shows, if there are enough to choose between."""
    found = tuple(each for each in faults_of(cls).values() if each.direction == "backward")
    return found if len(found) > 1 else ()


def hidden_fault(cls: type[Layer], number: int) -> Fault:
    if not suspects_of(cls):
        names = ", ".join(name for name, other in LAYERS.items() if suspects_of(other))
        raise InputError(
            f"{cls.__name__} has too few faults for a puzzle. These have one: {names}."
        )
    return random.Random(f"{cls.__name__} {number}").choice(suspects_of(cls))


def puzzle_url(cls: type[Layer] | None) -> str:
    """On this layer if it has puzzles, and otherwise on any, the more likely the more it has."""
    if cls is None or not suspects_of(cls):
        cls = random.choice([other for other in LAYERS.values() for _ in suspects_of(other)])
    return f"/layers/{quote(cls.__name__)}?puzzle={random.randrange(1000, 10_000)}"


def without_diagnosis(report: Report) -> Report:
    gradients = tuple(replace(each, cause="", evidence="") for each in report.gradients)
    return replace(report, gradients=gradients)
