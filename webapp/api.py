"""The JSON routes."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel

from refimpl import LAYERS, Layer
from refimpl.core.casefile import json_options
from refimpl.core.description import describe

from .errors import REFUSALS, find_layer
from .layer.api import QUERY
from .layer.checking import check
from .layer.puzzles import without_diagnosis
from .layer.slopes import numbers
from .layer.state import open_page
from .limits import check_answer
from .visitors import CurrentVisitor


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


class FileInfo(BaseModel):
    version: int


router = APIRouter(prefix="/api", responses=REFUSALS)


@router.get("/layers")
def list_layers() -> list[LayerInfo]:
    """Every layer."""
    return [_layer_info(cls) for cls in [*LAYERS.values()]]


@router.get("/layers/{name}")
def get_layer(name: str) -> LayerInfo:
    """One layer. Letter case does not matter."""
    return _layer_info(find_layer(name))


@router.get("/layers/{name}/run", openapi_extra=QUERY)
async def run_layer(name: str, request: Request, visitor: CurrentVisitor) -> RunInfo:
    """The numbers of the page /layers/{name}, for the same query. Options go by their own names."""
    page = await open_page(request, name, request.query_params.multi_items(), visitor)
    found = page.found
    check_answer(found.elements)

    def work() -> RunInfo:
        report = check(found)
        return RunInfo(
            layer=found.run.layer.name,
            options=json_options(found.run.layer.options),
            backend=found.run.backend,
            backward_backend=found.run.backward_backend,
            arrays={
                each.key: ArrayInfo(
                    name=each.key.removeprefix("saved.") if each.group == "saved" else each.name,
                    shape=list(each.array.shape),
                    values=numbers(each.array),
                )
                for each in found.arrays
            },
            check=(without_diagnosis(report) if page.secret else report).to_dict(),
        )

    return await page.run_check(work)


@router.get("/page/layer-file", tags=["page"])
async def get_layer_file(request: Request) -> FileInfo:
    """How many times the file of `refimpl serve --layers` has changed."""
    file = request.app.state.layer_file
    return FileInfo(version=file.version if file else 0)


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
