"""The page of one layer. All of it comes from the layer's own description and code."""

from .settings import open_case

__all__ = ["open_case"]
