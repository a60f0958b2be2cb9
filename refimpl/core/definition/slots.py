"""The arrays of one call, and every name by which each is known.

    slot = case.slots.grad_inputs[1]
    slot.name, slot.label, slot.title       # "grad_input.1", "dweight", "gradient of weight"

These names are made here and read here, and nowhere else. Other code passes a `Slot`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypeVar

from .inputs import Input

T = TypeVar("T")
Direction: TypeAlias = Literal["forward", "backward"]
Role: TypeAlias = Literal["input", "output", "saved", "grad_output", "grad_input"]

STORED: tuple[Role, ...] = ("input", "grad_output", "output", "grad_input")  # in a case
_NUMBERED = re.compile(rf"({'|'.join(STORED)})\.(0|[1-9][0-9]{{0,3}})")


@dataclass(frozen=True)
class Slot:
    """The place of one array in a call. Two are equal if they are the same place."""

    role: Role
    position: int  # among those of its role
    declared: str = field(default="", compare=False)  # in the class: "weight", for dweight too
    parameter: str = field(default="", compare=False)  # what a function asks for: "dweight"
    part: int | None = field(default=None, compare=False)  # among the arrays of a `many` input
    input: Input | None = field(default=None, compare=False)  # of an input or its gradient

    @classmethod
    def parse(cls, name: str) -> "Slot | None":
        """The place that a name in a case file stands for, whatever the layer."""
        match: Any = _NUMBERED.fullmatch(name)
        return cls(match[1], int(match[2])) if match else None

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        """As in a case file, a report and `explain`: "grad_input.1", or "saved.NAME"."""
        return f"{self.role}.{self.declared if self.role == 'saved' else self.position}"

    @property
    def label(self) -> str:
        """As in the loops: "weight", "dxs[1]" or "new_running_mean"."""
        return self.parameter if self.part is None else f"{self.parameter}[{self.part}]"

    @property
    def subject(self) -> str:
        """What it is, or is the gradient of: "weight" or "xs[1]"."""
        return self.declared if self.part is None else f"{self.declared}[{self.part}]"

    @property
    def title(self) -> str:
        """In words."""
        words = {"grad_input": "gradient of", "grad_output": "upstream gradient of"}
        return f"{words.get(self.role, self.role)} {self.subject}"

    @property
    def flag(self) -> str:
        """Of a gradient: the name by which a function asks whether it is wanted."""
        return f"need_{self.parameter}"

    @property
    def kind(self) -> str:
        return self.input.kind if self.input else "float"

    @property
    def is_real(self) -> bool:
        """Whether it is declared to hold real numbers, and not indices or a mask."""
        return self.kind in ("float", "statistic")

    @property
    def is_result(self) -> bool:
        return self.role not in ("input", "grad_output")

    @property
    def direction(self) -> Direction:
        return "backward" if self.role in ("grad_output", "grad_input") else "forward"


@dataclass(frozen=True)
class Slots:
    """Every slot of a call. There is a `grad_inputs` for each input, even one with no gradient."""

    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    saved: tuple[Slot, ...]
    grad_outputs: tuple[Slot, ...]
    grad_inputs: tuple[Slot, ...]

    def __iter__(self) -> Iterator[Slot]:
        for group in (self.inputs, self.outputs, self.saved, self.grad_outputs, self.grad_inputs):
            yield from group

    def results(self, direction: Direction) -> tuple[Slot, ...]:
        """What a pass gives, in the order in which vectorized code returns it."""
        return self.outputs + self.saved if direction == "forward" else self.grad_inputs

    def find(self, text: str) -> Slot | None:
        """By its name, or else by its label."""
        return ({slot.label: slot for slot in self} | {slot.name: slot for slot in self}).get(text)


def make_slots(
    declared: Sequence[Input], count: int, outputs: Sequence[str], saves: Sequence[str]
) -> Slots:
    """Of a call with `count` inputs."""
    parts: list[tuple[Input, int | None]] = [(each, None) for each in declared if not each.many]
    if declared[-1].many:
        parts += [(declared[-1], part) for part in range(count - len(parts))]
    inputs = [
        Slot("input", i, each.name, each.name, part, each)
        for i, (each, part) in enumerate(parts[:count])
    ]
    results = [Slot("output", i, name, name) for i, name in enumerate(outputs)]
    # A saved array that is named after an input is that input's new value.
    renewed = {each.name: f"new_{each.name}" for each in declared}
    saved = [Slot("saved", i, name, renewed.get(name, name)) for i, name in enumerate(saves)]

    def gradients(slots: list[Slot], role: Role) -> tuple[Slot, ...]:
        return tuple(replace(slot, role=role, parameter=f"d{slot.parameter}") for slot in slots)

    return Slots(
        tuple(inputs),
        tuple(results),
        tuple(saved),
        gradients(results, "grad_output"),
        gradients(inputs, "grad_input"),
    )


def present(slots: Sequence[Slot], items: Sequence[T | None]) -> dict[Slot, T]:
    """Each item under its slot, leaving out those that are None or missing from the end."""
    return {slot: item for slot, item in zip(slots, items, strict=False) if item is not None}


def by_parameter(items: Mapping[Slot, object]) -> dict[str, Any]:
    """Items as a layer's functions ask for them. Those of a `many` input make one tuple."""
    found: dict[str, Any] = {}
    for slot, item in items.items():
        earlier = found.get(slot.parameter, ())
        found[slot.parameter] = item if slot.part is None else (*earlier, item)
    return found


def in_order(slots: Sequence[Slot], given: Mapping[str, Any], flags: bool = False) -> list[Any]:
    """The way back from `by_parameter`: the item of each slot, or its flag."""
    items = {slot: given[slot.flag if flags else slot.parameter] for slot in slots}
    return [item if slot.part is None else item[slot.part] for slot, item in items.items()]
