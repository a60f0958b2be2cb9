"""The web app. It holds no mathematics, and its Python names are not public."""

from typing import Any


def __getattr__(name: str) -> Any:
    """The server is loaded only when it is asked for, since the pages run without it."""
    if name != "create_app":
        raise AttributeError(name)
    from .server.app import create_app

    return create_app
