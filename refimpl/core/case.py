"""A layer with inputs and upstream gradients, and the file that holds one (docs/case-files.md)."""

import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import Array
from .device import to_host
from .errors import CaseFileError, LimitError, about
from .files import write_whole
from .plan import Plan
from .registry import LAYERS
from .strides import span, strides_of, with_strides

if TYPE_CHECKING:
    from .layer import Layer

FORMAT = "refimpl-case/1"
_GROUPS = ("input", "grad_output", "output", "grad_input")  # in the order of Case's fields
_DTYPES = ("F64", "F32", "F16", "BF16", "BOOL", *(f"{s}{n}" for s in "IU" for n in (64, 32, 16, 8)))
# Options and strides are a few bytes, and must not be able to ask for all the memory there is.
_FREE_ELEMENTS, _MOST_GROWTH = 2**24, 1000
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
        arrays = {
            f"{group}.{i}": np.asarray(to_host(array))
            for group, members in zip(_GROUPS, groups, strict=True)
            for i, array in enumerate(members)
            if array is not None
        }
        # safetensors silently scrambles an array that is not in C order.
        tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        metadata = {
            "format": FORMAT,
            "layer": self.layer.name,
            "options": json.dumps(json_options(self.layer.options)),
            "source": self.source,
        }
        if self.precision:
            metadata["precision"] = self.precision
        if strides := _unusual_strides(arrays):
            metadata["strides"] = json.dumps(strides)
        try:
            write_whole(path, save(tensors, metadata))
        except OSError as error:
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
                    tensors = {name: _read_tensor(file, name) for name in file.keys()}  # noqa: SIM118
            except (OSError, SafetensorError) as error:
                raise CaseFileError(f"cannot be read as a safetensors file ({error}).") from error
            tensors |= _laid_out(tensors, _read_json(metadata, "strides"))
            inputs, grad_outputs, outputs, grad_inputs = _read_groups(tensors)
            with about(layer.name):
                _check_size(layer.prepare(inputs)[1], tensors)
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
    cls = LAYERS.find(metadata["layer"])
    return cls(**cls.parse_options(_read_json(metadata, "options")))


def _read_json(metadata: Mapping[str, str], key: str) -> dict[str, Any]:
    try:
        found = json.loads(metadata.get(key, "{}"))
    except (ValueError, RecursionError) as error:
        raise CaseFileError(f"its {key} are not JSON ({error}).") from error
    if not isinstance(found, dict):
        raise CaseFileError(f"its {key} must be a JSON object, but are {metadata[key][:60]}.")
    return found


def _read_tensor(file: Any, name: str) -> Array:
    if (dtype := file.get_slice(name).get_dtype()) not in _DTYPES:
        raise CaseFileError(
            f"{name} has the dtype {dtype}, but must have one of {', '.join(_DTYPES)}."
        )
    try:
        return file.get_tensor(name)
    except ValueError as error:  # NumPy has a limit to the axes, and to the lengths
        raise CaseFileError(f"{name} cannot be made an array ({error}).") from error


def _unusual_strides(arrays: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
    """Of the arrays that a backend reads. Those of a thin slice of a huge array are not kept."""
    return {
        name: strides_of(array)
        for name, array in arrays.items()
        if name.startswith(_GROUPS[:2]) and not array.flags.c_contiguous
        if not any(step % array.itemsize for step in array.strides)
        if span(array.shape, strides_of(array)) <= _most_span(array)
    }


def _most_span(array: Array) -> int:
    return int(max(16 * array.size, 4096))


def _laid_out(tensors: Mapping[str, Array], strides: Mapping[str, Any]) -> dict[str, Array]:
    arrays = {}
    for name in strides.keys() & tensors.keys():
        array, steps = tensors[name], strides[name]
        if (
            isinstance(steps, list)
            and [type(step) for step in steps] == [int] * array.ndim
            and max([span(array.shape, steps), *map(abs, steps)]) <= _most_span(array)
        ):
            arrays[name] = with_strides(array, steps)
        else:
            raise CaseFileError(
                f"the strides of {name} must be {array.ndim} whole numbers that reach at most "
                f"{_most_span(array):,} elements, but are {str(steps)[:60]}."
            )
    # A layout is only a hint. One whose cells overlap cannot hold values that have since changed.
    return {
        name: each for name, each in arrays.items() if each.tobytes() == tensors[name].tobytes()
    }


def _check_size(plan: Plan, tensors: Mapping[str, Array]) -> None:
    limit = max(_FREE_ELEMENTS, _MOST_GROWTH * sum(each.size for each in tensors.values()))
    for name, shape in plan.shapes.items():
        if math.prod(n or 1 for n in shape or ()) > limit:
            raise LimitError(
                f"its options make {name} an array of shape {shape}. "
                f"The limit for a file of this size is {limit:,} elements."
            )


def _read_groups(tensors: Mapping[str, Array]) -> list[tuple[Array | None, ...]]:
    counts = dict.fromkeys(_GROUPS, 0)
    for name in tensors:
        match = _TENSOR.fullmatch(name)
        if not match:
            expected = ", ".join(f"{group}.I" for group in _GROUPS)
            raise CaseFileError(f"it has a tensor {name!r}, but the names are {expected}.")
        counts[match[1]] = max(counts[match[1]], int(match[2]) + 1)
    return [tuple(tensors.get(f"{group}.{i}") for i in range(counts[group])) for group in _GROUPS]
