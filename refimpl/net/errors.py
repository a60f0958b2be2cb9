"""What can go wrong with a whole network."""

from refimpl.core import RefimplError


class GraphError(RefimplError, ValueError):
    """The nodes of a net do not fit together, or it is asked for a blob that it lacks."""


class ModelFileError(RefimplError, ValueError):
    """A checkpoint or an ONNX file cannot be read or written."""


class UnsupportedError(RefimplError, ValueError):
    """An ONNX model needs something that our layers do not compute."""
