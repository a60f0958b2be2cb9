"""A layer with inputs and upstream gradients, and the file that holds one (docs/case-files.md)."""

import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .arrays import Array
from .device import to_host
from .errors import CaseFileError, about
from .registry import LAYERS

if TYPE_CHECKING:
    from .layer import Layer

FORMAT = "refimpl-case/1"
_GROUPS = ("input", "grad_output", "output", "grad_input")  # in the order of Case's fields
_TENSOR = re.compile(rf"({'|'.join(_GROUPS)})\.(0|[1-9][0-9]{{0,3}})")


@dataclass(frozen=True, eq=False)
class Case:
    """All that is needed to run both passes, and perhaps the results that someone got."""

    layer: "Layer"
    inputs: tuple[Array | None, ...]
    grad_outputs: tuple[Array | None, ...] = ()
    outputs: tuple[Array | None, ...] = ()
    grad_inputs: tuple[Array | None, ...] = ()
    source: str = "refimpl"
    precision: str | None = None  # of the arithmetic behind the results, if coarser than theirs

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a case file. An older file at `path` is replaced only by a whole new one."""
        from safetensors.numpy import save

        groups = (self.inputs, self.grad_outputs, self.outputs, self.grad_inputs)
        tensors = {
            # safetensors silently scrambles an array that is not in C order.
            f"{group}.{i}": np.asarray(to_host(array), order="C")
            for group, arrays in zip(_GROUPS, groups, strict=True)
            for i, array in enumerate(arrays)
            if array is not None
        }
        metadata = {
            "format": FORMAT,
            "layer": self.layer.name,
            "options": json.dumps(json_options(self.layer.options)),
            "source": self.source,
        }
        if self.precision:
            metadata["precision"] = self.precision
        partial = Path(f"{os.fspath(path)}.{os.getpid()}.partial")
        try:
            partial.write_bytes(save(tensors, metadata))
            partial.replace(path)
        except OSError as error:
            partial.unlink(missing_ok=True)
            raise CaseFileError(f"{path}: cannot be written: {error.strerror}.") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Case":
        """Read a case file, whose layer must be in `refimpl.LAYERS`."""
        import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
        from safetensors import SafetensorError, safe_open

        with about(os.fspath(path)):
            try:
                with safe_open(os.fspath(path), "np") as file:
                    metadata = file.metadata() or {}
                    layer = _read_layer(metadata)
                    tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            except (OSError, SafetensorError) as error:
                raise CaseFileError(f"cannot be read as a safetensors file ({error}).") from error
            inputs, grad_outputs, outputs, grad_inputs = _read_groups(tensors)
            with about(layer.name):
                layer.prepare(inputs)
        if grad_inputs:
            grad_inputs += (None,) * (len(inputs) - len(grad_inputs))
        source, precision = metadata.get("source", ""), metadata.get("precision")
        return cls(layer, inputs, grad_outputs, outputs, grad_inputs, source, precision)


def json_options(options: Mapping[str, object]) -> dict[str, object]:
    """Options for JSON, which has no infinity or NaN: those become text."""
    return {
        name: str(value) if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in options.items()
    }


def _read_layer(metadata: Mapping[str, str]) -> "Layer":
    found = metadata.get("format", "")
    if found != FORMAT:
        if found.startswith("refimpl-case/"):
            raise CaseFileError(f"its format is {found}, and this release reads {FORMAT}. Upgrade.")
        raise CaseFileError(f"it is not a case file: its metadata lacks format = {FORMAT}.")
    if "layer" not in metadata:
        raise CaseFileError("its metadata names no layer.")
    try:
        options = json.loads(metadata.get("options", "{}"))
    except ValueError as error:
        raise CaseFileError(f"its options are not JSON ({error}).") from error
    if not isinstance(options, dict):
        raise CaseFileError(f"its options must be a JSON object, but are {options!r}.")
    cls = LAYERS.find(metadata["layer"])
    return cls(**cls.parse_options(options))


def _read_groups(tensors: Mapping[str, Array]) -> list[tuple[Array | None, ...]]:
    counts = dict.fromkeys(_GROUPS, 0)
    for name in tensors:
        match = _TENSOR.fullmatch(name)
        if not match:
            expected = ", ".join(f"{group}.I" for group in _GROUPS)
            raise CaseFileError(f"it has a tensor {name!r}, but the names are {expected}.")
        counts[match[1]] = max(counts[match[1]], int(match[2]) + 1)
    return [tuple(tensors.get(f"{group}.{i}") for i in range(counts[group])) for group in _GROUPS]
