"""Layers whose computation lives in a shared library (docs/libprocess.md)."""

from .abi import LibraryError, include_dir
from .backend import LibraryBackend
from .layer import LibProcess

__all__ = ["LibProcess", "LibraryBackend", "LibraryError", "include_dir"]
