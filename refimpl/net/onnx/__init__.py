"""Importing an ONNX model as a Net of our own layers."""

import os

from refimpl.core.errors import about

from .imported import ImportedNet
from .reading import read_model

__all__ = ["load_onnx"]


def load_onnx(path: str | os.PathLike[str]) -> ImportedNet:
    """The model in a file, with any weight files beside it. Blobs keep the model's names."""
    with about(os.fspath(path)):
        return ImportedNet(*read_model(path))
