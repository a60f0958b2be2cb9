"""The web app. It holds no mathematics, and its Python names are not public."""

from .app import create_app

__all__ = ["create_app"]
