"""Putting the app together."""

from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import refimpl

from . import api, home, network
from .errors import message_of, status_of
from .layer import api as layer_api
from .layer import pages as layer_pages
from .limits import MB
from .rendering import render
from .visitors import COOKIE, Quota, Store, token_of
from .watching import LayerFile
from .work import Cache, Lanes

# Nothing is loaded from another host. Plotly needs inline styles, and data: and blob: images.
POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:"


def create_app(layer_file: LayerFile | None = None, opened: refimpl.Case | None = None) -> FastAPI:
    """`opened` is a case that every visitor may see."""
    # FastAPI's own documentation pages load from a CDN, so they are off.
    app = FastAPI(title="refimpl", version=refimpl.__version__, docs_url=None, redoc_url=None)
    app.state.layer_file, app.state.opened = layer_file, opened
    app.state.store, app.state.lanes = Store(), Lanes()
    app.state.inspections = Cache(Quota(256, 512 * MB))
    app.state.sessions = Cache(Quota(200, 1024 * MB))  # of the network page
    for router in (home.router, layer_pages.router, api.router, layer_api.router, network.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_middleware(_with_cookie_and_policy)

    @app.get("/plotly.min.js", include_in_schema=False)
    def plotly() -> FileResponse:
        path = files("plotly") / "package_data" / "plotly.min.js"
        return FileResponse(str(path), headers={"Cache-Control": "max-age=86400"})

    @app.exception_handler(HTTPException)
    @app.exception_handler(refimpl.RefimplError)
    def refuse(request: Request, error: Exception) -> Response:
        if request.url.path.startswith("/api/"):
            headers = getattr(error, "headers", None)
            return JSONResponse({"detail": message_of(error)}, status_of(error), headers)
        return render(request, "error.html", status_of(error), problem=message_of(error))

    return app


def _with_cookie_and_policy(app: ASGIApp) -> ASGIApp:
    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        request = Request(scope)
        cookie = request.cookies.get(COOKIE)
        token = request.state.token = token_of(cookie)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = POLICY
                headers["X-Content-Type-Options"] = "nosniff"
                # A proxy must not hand one visitor's answer, or cookie, to another.
                headers["Cache-Control"] = f"private, {headers.get('Cache-Control', 'no-cache')}"
                if token != cookie:
                    headers.append(
                        "Set-Cookie", f"{COOKIE}={token}; Path=/; HttpOnly; SameSite=Lax"
                    )
            await send(message)

        await app(scope, receive, send_with_headers)

    return handle
