"""An ONNX graph as plain data, with no weights. Nothing past this needs the onnx package."""

from dataclasses import dataclass
from typing import Any

from refimpl.core import Array


@dataclass(frozen=True)
class Operator:
    """One ONNX node. An input or output that is left out is the empty name."""

    type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]

    @property
    def name(self) -> str:
        return next(filter(None, self.outputs), "")


@dataclass(frozen=True)
class Declared:
    """An input of the graph. A length that may vary is None, and so is an unknown shape."""

    name: str
    dtype: str
    shape: list[int | None] | None

    @property
    def real(self) -> bool:
        return "float" in self.dtype


@dataclass(frozen=True, eq=False)
class Model:
    opset: int
    inputs: list[Declared]
    outputs: list[str]
    operators: list[Operator]
    constants: dict[str, Array]  # Constant nodes, and the initializers that are not floats
