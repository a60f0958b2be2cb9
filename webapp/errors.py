"""From refimpl's errors to HTTP's."""

from starlette.exceptions import HTTPException

from refimpl import LAYERS, Layer
from refimpl.core import UnknownNameError


def find_layer(name: str) -> type[Layer]:
    try:
        return LAYERS.find(name)
    except UnknownNameError as error:
        raise HTTPException(404, str(error)) from error


def status_of(error: Exception) -> int:
    return error.status_code if isinstance(error, HTTPException) else 400
