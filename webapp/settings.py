"""All the state of a layer's page, read from its URL."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from refimpl import Layer
from refimpl.core import InputError, LimitError, OptionError
from refimpl.core.backends import require
from refimpl.core.errors import about
from refimpl.core.names import find_name
from refimpl.core.options import options_of
from refimpl.data import GARMENTS, PHOTOGRAPHS
from refimpl.faults import FAULTS, Fault

RANDOM = "random"
INPUTS = (RANDOM, *GARMENTS, *PHOTOGRAPHS)
DEFAULTS = {"input": "", "seed": "0", "backend": "numpy", "fault": ""}
LARGEST_SIZE = 16  # of a stride, kernel, count of iterations and the like


@dataclass(frozen=True)
class Settings:
    cls: type[Layer]
    options: tuple[tuple[str, object], ...]
    input: str  # "" for whatever suits the layer
    seed: int
    backend: str
    fault: Fault | None


def faults_of(cls: type[Layer]) -> dict[str, Fault]:
    return {name: fault for name, fault in FAULTS.items() if fault.layer is cls}


def field_name(option: str) -> str:
    """An option's name in a URL. It gives way to the page's own settings."""
    return f"option.{option}" if option.casefold() in DEFAULTS else option


def read_settings(cls: type[Layer], query: Mapping[str, str]) -> Settings:
    fields = {field_name(name): name for name in options_of(cls)}
    typed = {
        find_name(key, [*fields, *DEFAULTS], f"option of {cls.__name__} called", OptionError): text
        for key, text in query.items()
    }
    page = {key: typed.pop(key, "").strip() or default for key, default in DEFAULTS.items()}
    options = cls.parse_options({fields[key]: text for key, text in typed.items()})
    if not (page["seed"].isdecimal() and len(page["seed"]) < 19):
        raise InputError(
            f"seed must be a whole number of up to 18 digits, but is {page['seed'][:30]!r}."
        )
    faults = faults_of(cls)
    return Settings(
        cls,
        tuple((name, _within_limits(cls, name, value)) for name, value in sorted(options.items())),
        page["input"] and find_name(page["input"], INPUTS, "input"),
        int(page["seed"]),
        require(page["backend"]),
        faults[find_name(page["fault"], faults, f"fault of {cls.__name__} called")]
        if page["fault"]
        else None,
    )


def _within_limits(cls: type[Layer], name: str, value: object) -> object:
    """The checked value, unless it is a size that would mean too much work."""
    option = options_of(cls)[name]
    with about(cls.__name__):
        value = option.check(value)
    is_size = option.least is not None and option.least >= 0 and isinstance(value, int | tuple)
    if is_size and np.max(np.asarray(value), initial=0) > LARGEST_SIZE:
        raise LimitError(
            f"{cls.__name__}: {name} is {value}, but the web app goes up to {LARGEST_SIZE}. "
            "The Python API has no such limit."
        )
    return value
