"""What a layer says about itself, for pages and the manual."""

import inspect
from dataclasses import dataclass

from .definition.options import Option, options_of
from .layer import Layer


@dataclass(frozen=True)
class Description:
    cls: type[Layer]
    name: str
    family: str  # the folder of a built-in layer, and "yours" for any other
    summary: str
    details: tuple[str, ...]  # paragraphs
    options: tuple[Option, ...]


def describe(cls: type[Layer]) -> Description:
    paragraphs = [
        " ".join(each.split()) for each in inspect.cleandoc(cls.__doc__ or "").split("\n\n")
    ]
    module = cls.__module__.split(".")
    family = module[2] if module[:2] == ["refimpl", "layers"] else "yours"
    options = tuple(options_of(cls).values())
    return Description(cls, cls.__name__, family, paragraphs[0], tuple(paragraphs[1:]), options)
