"""A rule on which frameworks disagree, as a layer describes it (docs/conventions.md)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

Rules: TypeAlias = Mapping[str, str]  # the value of each convention in force, by name


@dataclass(frozen=True)
class Convention:
    """One choice that a backend may make, such as ties='all'.

    If the layer has an option of this name that takes this value, that is all it needs. For any
    other, `Layer.amend_truth` says what changes.
    """

    name: str
    value: str
    meaning: str
    precedent: str = ""  # completes "as ...", such as "PaddlePaddle did in 2016"
    suggested: bool = True  # false if it forgives so much that a match proves nothing

    def __str__(self) -> str:
        return f"{self.name}={self.value!r}"
