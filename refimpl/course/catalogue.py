"""The exercises, and the file that a student is given for each.

An exercise is written once, as its solution. The handout is that file with each block

    # begin solution
    dx[i] += dy[i]
    # handout: dx[i] = dy[i]
    # end solution

replaced by its handout lines, or by a blank if it has none.
"""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

import tutorials
from refimpl.core.names import find_name

SOURCES = Path(tutorials.__file__).parent

_BLOCK = re.compile(r"^( *)(?:#|//) begin solution\n(.*?)^ *(?:#|//) end solution\n", re.M | re.S)
_HANDOUT = re.compile(r"^ *(?:#|//) handout: (.*)$", re.M)
_BLANK = "raise NotImplementedError  # replace this line with your code"


@dataclass(frozen=True)
class Exercise:
    """One table of tutorials/exercises.toml."""

    name: str  # "ex03_conv", of lesson 3
    kind: Literal["backward", "vectorize", "bug"]
    layer: str  # the library's layer that it must agree with
    hint: str
    options: Mapping[str, object] = field(default_factory=dict)  # that the handout leaves unsaid
    launches: bool = False  # whether backward must run as threads
    suffix: str = ".py"

    @property
    def lesson(self) -> int:
        return int(self.name[2:4])

    @property
    def file_name(self) -> str:
        return self.name + self.suffix

    @property
    def solution(self) -> Path:
        return SOURCES / "solutions" / self.file_name

    @property
    def handout(self) -> str:
        def replacement(block: re.Match[str]) -> str:
            lines = _HANDOUT.findall(block[2]) or [_BLANK]
            return "".join(f"{block[1]}{line}\n" for line in lines)

        return _BLOCK.sub(replacement, self.solution.read_text(encoding="utf-8"))


@cache
def exercises() -> Mapping[str, Exercise]:
    """By name, in the order of the course."""
    tables = tomllib.loads((SOURCES / "exercises.toml").read_text(encoding="utf-8"))
    return {name: Exercise(name, **table) for name, table in tables.items()}


def find_exercise(typed: str) -> Exercise:
    """The exercise that a name, or the path of its file, stands for."""
    return exercises()[find_name(Path(typed).stem, exercises(), "exercise")]
