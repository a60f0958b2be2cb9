"""The JSON routes."""

from typing import Any

import numpy as np
from fastapi import APIRouter, Request
from pydantic import BaseModel

from refimpl import LAYERS, Layer
from refimpl.core import Array
from refimpl.core.case import json_options
from refimpl.core.description import describe

from .errors import find_layer
from .inspection import inspect
from .settings import DEFAULTS, read_settings


class Problem(BaseModel):
    detail: str


class OptionInfo(BaseModel):
    name: str
    help: str
    expected: str
    required: bool
    default: Any


class InputInfo(BaseModel):
    name: str
    axes: str
    kind: str
    optional: bool
    many: bool


class LayerInfo(BaseModel):
    name: str
    family: str
    summary: str
    options: list[OptionInfo]
    inputs: list[InputInfo]
    outputs: list[str]


class ArrayInfo(BaseModel):
    """`values` is flat, in C order. NaN and the infinities are text."""

    name: str
    shape: list[int]
    values: list[float | str]


class RunInfo(BaseModel):
    """`arrays` is keyed as in a case file, with saved.NAME for what forward kept."""

    layer: str
    options: dict[str, Any]
    backend: str
    backward_backend: str | None
    arrays: dict[str, ArrayInfo]
    check: dict[str, Any]


router = APIRouter(prefix="/api", responses={400: {"model": Problem}, 404: {"model": Problem}})
_QUERY = [{"name": name, "in": "query", "schema": {"type": "string"}} for name in DEFAULTS]


@router.get("/layers")
def list_layers() -> list[LayerInfo]:
    """Every layer."""
    return [_layer_info(cls) for cls in LAYERS.values()]


@router.get("/layers/{name}")
def get_layer(name: str) -> LayerInfo:
    """One layer. Letter case does not matter."""
    return _layer_info(find_layer(name))


@router.get("/layers/{name}/run", openapi_extra={"parameters": _QUERY})
def run_layer(name: str, request: Request) -> RunInfo:
    """The numbers of the page /layers/{name}, for the same query. Options go by their own names."""
    found = inspect(read_settings(find_layer(name), request.query_params))
    return RunInfo(
        layer=found.run.layer.name,
        options=json_options(found.run.layer.options),
        backend=found.run.backend,
        backward_backend=found.run.backward_backend,
        arrays={
            each.key: ArrayInfo(
                name=each.name, shape=list(each.array.shape), values=_values(each.array)
            )
            for group in found.groups.values()
            for each in group
        },
        check=found.report.to_dict(),
    )


def _values(array: Array) -> list[float | str]:
    return [float(value) if np.isfinite(value) else str(value) for value in array.ravel()]


def _layer_info(cls: type[Layer]) -> LayerInfo:
    layer = describe(cls)
    defaults = json_options(
        {each.name: each.default for each in layer.options if not each.required}
    )
    return LayerInfo(
        name=layer.name,
        family=layer.family,
        summary=layer.summary,
        options=[
            OptionInfo(
                name=each.name,
                help=each.help,
                expected=each.expected,
                required=each.required,
                default=defaults.get(each.name),
            )
            for each in layer.options
        ],
        inputs=[
            InputInfo.model_validate(each, from_attributes=True) for each in cls.declared_inputs()
        ],
        outputs=list(cls.outputs),
    )
