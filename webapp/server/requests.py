"""What the routes share: who is asking, what they sent, and the ways in which they are refused."""

from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from refimpl.core import InputError

from ..errors import StatusError
from ..limits import MB, UPLOAD_BYTES
from ..visitors import Visitor


class Problem(BaseModel):
    detail: str


# For openapi.json, which cannot see what a route reads for itself.
REFUSALS: dict[int | str, Any] = {status: {"model": Problem} for status in (400, 404, 413, 429)}
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
BODY = {"requestBody": {"required": True, "content": _BYTES}}


def query_of(names: Iterable[str]) -> dict[str, Any]:
    """Every parameter is text, so that a mistake in it gets a message of our own."""
    return {"parameters": [{"name": n, "in": "query", "schema": {"type": "string"}} for n in names]}


async def current_visitor(request: Request) -> Visitor:
    return Visitor(request.state.token, request.app.state.uploads)


CurrentVisitor = Annotated[Visitor, Depends(current_visitor)]


async def read_body(request: Request, limit: int = UPLOAD_BYTES) -> bytes:
    """The raw body. One that is larger than `limit` bytes is refused as soon as that shows."""
    refusal = StatusError(413, f"the upload is larger than the limit of {limit / MB:g} MB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise refusal
    except ClientDisconnect:
        raise InputError("the upload was cut short.") from None
    if not body:
        raise InputError("the upload is empty.")
    return bytes(body)
