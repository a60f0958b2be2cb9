"""refimpl serve"""

import socket
from pathlib import Path
from typing import Annotated

import typer

from refimpl.core import LAYERS, InputError
from refimpl.core.usercode import load_layers


def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    layers: Annotated[
        Path | None, typer.Option(metavar="FILE.py", help="Add the layers that a file defines.")
    ] = None,
) -> None:
    """Show each layer's activations, gradients and gradient check in a browser."""
    import uvicorn

    from webapp import create_app

    if layers:
        LAYERS.update(load_layers(layers))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error}. Try another --port or --host."
        ) from error
    server = uvicorn.Server(uvicorn.Config(create_app(), log_level="warning"))
    address = f"[{host}]" if family == socket.AF_INET6 else host
    print(
        f"refimpl is at http://{address}:{listener.getsockname()[1]}/  (Ctrl+C stops it)",
        flush=True,
    )
    server.run([listener])
