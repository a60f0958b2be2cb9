"""The HTML routes. Every layer's page comes from its own description."""

from dataclasses import dataclass
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.templating import Jinja2Templates
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from refimpl import BACKENDS, LAYERS, Layer, RefimplError, figures
from refimpl.core.description import Description, describe
from refimpl.core.options import as_text

from . import markup
from .errors import find_layer
from .inspection import Inspection, inspect
from .settings import DEFAULTS, INPUTS, faults_of, field_name, read_settings

router = APIRouter(include_in_schema=False)

_environment = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters.update(formula=markup.formula, prose=markup.prose, listings=markup.listings)
_environment.globals.update(figures=figures)
_templates = Jinja2Templates(env=_environment)


@dataclass(frozen=True)
class Field:
    """One control of the form. With no `choices` it is a text box."""

    name: str
    label: str
    value: str
    help: str = ""
    choices: tuple[str, ...] = ()


@router.get("/")
def home(request: Request) -> Response:
    first = next(iter(LAYERS.values()))
    return _render(request, "home.html", found=inspect(read_settings(first, {})))


@router.get("/layers/{name}")
def layer_page(name: str, request: Request) -> Response:
    cls = find_layer(name)
    typed = {key.casefold(): text for key, text in request.query_params.items()}
    found, fault, problem = None, None, ""
    try:
        settings = read_settings(cls, request.query_params)
        found, fault = inspect(settings), settings.fault
    except RefimplError as error:
        problem = str(error)
    return _render(
        request,
        "layer.html",
        status=400 if problem else 200,
        layer=describe(cls),
        passes=type(found.run.layer) if found else cls,
        options=_option_fields(cls, typed, found),
        page=_page_fields(cls, typed, found),
        found=found,
        fault=fault,
        problem=problem,
    )


def error_page(request: Request, message: str, status: int) -> Response:
    return _render(request, "error.html", status=status, problem=message)


def _render(request: Request, template: str, status: int = 200, **context: object) -> Response:
    families: dict[str, list[Description]] = {}
    for layer in sorted(map(describe, LAYERS.values()), key=lambda each: each.family != "yours"):
        families.setdefault(layer.family, []).append(layer)
    return _templates.TemplateResponse(request, template, {"families": families, **context}, status)


def _option_fields(
    cls: type[Layer], typed: dict[str, str], found: Inspection | None
) -> list[Field]:
    """What is in use, or after an error what was typed, so that it can be mended."""
    fields = []
    for option in describe(cls).options:
        name = field_name(option.name)
        if found:
            value = as_text(found.run.layer.options[option.name])
        else:
            value = typed.get(name.casefold(), as_text(next(iter(option.candidates), "")))
        choices = tuple(map(as_text, option.choices))
        fields.append(Field(name, option.name, value, option.help or option.expected, choices))
    return fields


def _page_fields(cls: type[Layer], typed: dict[str, str], found: Inspection | None) -> list[Field]:
    value = {
        key: typed.get(key, "").strip().casefold() or default for key, default in DEFAULTS.items()
    }
    fields = [
        Field("input", "input", found.input if found else value["input"], choices=INPUTS),
        Field("seed", "seed", value["seed"]),
        Field("backend", "backend", value["backend"], choices=BACKENDS),
    ]
    if faults := faults_of(cls):
        fields.append(Field("fault", "plant a bug", value["fault"], choices=("", *faults)))
    return fields
