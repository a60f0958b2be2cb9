"""Putting the app together."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

import refimpl

from . import api, pages
from .errors import status_of

# Nothing is loaded from another host. Plotly needs inline styles, and data: images.
POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:"


def create_app() -> FastAPI:
    # FastAPI's own documentation pages load from a CDN, so they are off.
    app = FastAPI(title="refimpl", version=refimpl.__version__, docs_url=None, redoc_url=None)
    app.include_router(pages.router)
    app.include_router(api.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))

    @app.get("/plotly.min.js", include_in_schema=False)
    def plotly() -> FileResponse:
        path = files("plotly") / "package_data" / "plotly.min.js"
        return FileResponse(str(path), headers={"Cache-Control": "max-age=86400"})

    @app.middleware("http")
    async def set_policy(
        request: Request, handle: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = await handle(request)
        response.headers["Content-Security-Policy"] = POLICY
        return response

    @app.exception_handler(HTTPException)
    @app.exception_handler(refimpl.RefimplError)
    def refuse(request: Request, error: Exception) -> Response:
        message = error.detail if isinstance(error, HTTPException) else str(error)
        if request.url.path.startswith("/api/"):
            return JSONResponse(
                {"detail": message}, status_of(error), getattr(error, "headers", None)
            )
        return pages.error_page(request, message, status_of(error))

    return app
