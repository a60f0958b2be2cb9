"""From refimpl's errors to HTTP's."""

from typing import Any

from pydantic import BaseModel
from starlette.exceptions import HTTPException

from refimpl import LAYERS, Layer
from refimpl.core import UnknownNameError


class Problem(BaseModel):
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem} for status in (400, 404, 413, 429)
}


def find_layer(name: str) -> type[Layer]:
    try:
        return LAYERS.find(name)
    except UnknownNameError as error:
        raise HTTPException(404, str(error)) from error


def status_of(error: Exception) -> int:
    return error.status_code if isinstance(error, HTTPException) else 400


def message_of(error: Exception) -> str:
    return error.detail if isinstance(error, HTTPException) else str(error)
