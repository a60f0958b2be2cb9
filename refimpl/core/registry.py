"""The layers that commands, pages and case files can find by name."""

from typing import TYPE_CHECKING, NoReturn

from .errors import UnknownNameError
from .names import find_name, unknown_name

if TYPE_CHECKING:
    from .layer import Layer


class Registry(dict[str, "type[Layer]"]):
    """A dict from name to layer class, whose misses suggest a name."""

    def __missing__(self, name: str) -> NoReturn:
        raise UnknownNameError(unknown_name(name, self, "layer"))

    def find(self, name: str) -> "type[Layer]":
        """The layer that `name` spells, in any letter case."""
        return self[find_name(name, self, "layer")]


LAYERS = Registry()
