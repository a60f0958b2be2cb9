"""The controls of a layer's page."""

from dataclasses import dataclass

from refimpl import BACKENDS, Layer
from refimpl.core.definition.options import as_text, options_of

from .inspection import Inspection
from .puzzles import faults_of
from .settings import DEFAULTS, INPUTS, Query, field_name


@dataclass(frozen=True)
class Field:
    """With no `choices` it is a text box."""

    name: str
    label: str
    value: str
    help: str = ""
    choices: tuple[str, ...] = ()


def option_fields(cls: type[Layer], query: Query, found: Inspection | None) -> list[Field]:
    """What is in use, or after an error what was typed, so that it can be mended."""
    typed = {key.casefold(): text for key, text in query}
    fields = []
    for option in options_of(cls).values():
        name = field_name(option.name)
        if found:
            value = as_text(found.run.layer.options[option.name])
        else:
            value = typed.get(name.casefold(), as_text(next(iter(option.candidates), "")))
        choices = tuple(map(as_text, option.choices))
        fields.append(Field(name, option.name, value, option.help or option.expected, choices))
    return fields


def page_fields(cls: type[Layer], query: Query, found: Inspection | None) -> list[Field]:
    typed = {key.casefold(): text.strip().casefold() for key, text in query}
    value = {key: typed.get(key) or default for key, default in DEFAULTS.items()}
    fields = []
    if not typed.get("case"):
        source = found.input if found else value["input"]
        fields += [
            Field("input", "input", source, "a few random numbers, or a real picture", INPUTS),
            Field("seed", "seed", value["seed"], "of the random numbers"),
        ]
    fields.append(Field("backend", "backend", value["backend"], "the version to run", BACKENDS))
    if (faults := faults_of(cls)) and not typed.get("puzzle"):
        hint = "a fault from the catalogue, for the checker to find"
        fields.append(Field("fault", "plant a bug", value["fault"], hint, ("", *faults)))
    return fields
