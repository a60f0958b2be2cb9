"""A Net whose nodes come from an ONNX model."""

from collections.abc import Mapping

import numpy as np

from refimpl.core import Array, InputError, RefimplError
from refimpl.core.arrays import as_indices, as_mask, as_real, is_float
from refimpl.core.errors import about

from ..errors import GraphError, UnsupportedError
from ..graph import Node
from ..net import Net
from ..shapes import stand_in
from .model import Declared, Model
from .operators import FOLDS, TRANSLATORS
from .translation import Translation

# A batch size may be written into the constants of these, so with them it cannot be changed.
_MAY_FIX_THE_BATCH = {"Reshape", "Expand", "Slice", "Split", "Gather"}


class ImportedNet(Net):
    """A layer's options are fixed, but ONNX works some out from the shapes of the inputs.

    So `forward` translates the model again when those change. Nodes that were added stay.
    """

    def __init__(self, model: Model, weights: Mapping[str, Array]) -> None:
        super().__init__(weights)
        self.model = model
        self.outputs = tuple(model.outputs)
        self.translated: dict[str, Node] = {}
        self._constants: dict[str, Array] = {}
        self._fitted: object = None  # the shapes and dtypes that the nodes are right for
        self._translate_ahead()

    @property
    def inputs(self) -> tuple[str, ...]:
        names = [*(each.name for each in self.model.inputs), *super().inputs]
        own = {*self._constants, *(b for each in self.model.operators for b in each.outputs)}
        return tuple(name for name in dict.fromkeys(names) if name not in own)

    def fit(self, inputs: Mapping[str, object]) -> dict[str, object]:
        """Make the nodes right for these inputs, and return all that the nodes must be fed."""
        given = {name: as_real(inputs.get(name, a), repr(name)) for name, a in self.params.items()}
        fed = {each.name: self._read_input(each, inputs) for each in self.model.inputs}
        if self._fitted != _signature(given | fed):
            self._adopt(_translate(self.model, Translation(self.model, given | fed)))
        return {**inputs, **fed, **self._constants}

    def _translate_ahead(self) -> None:
        """Show the nodes, and any fault, before the first run, as far as the shapes are known."""
        inputs = self.model.inputs
        if any(each.shape is None for each in inputs):
            return
        guessed = any(None in (each.shape or ()) for each in inputs)
        try:
            given = self.params | {
                each.name: stand_in([2 if n is None else n for n in each.shape or ()], each.dtype)
                for each in inputs
            }
        except ValueError as error:
            raise GraphError(f"an input's shape is impossible ({error}).") from error
        translation = Translation(self.model, given)
        try:
            self._adopt(_translate(self.model, translation))
        except RefimplError as error:
            read_zeros = translation.read - self.params.keys()
            if not (read_zeros or (guessed and not isinstance(error, UnsupportedError))):
                raise

    def _adopt(self, translation: Translation) -> None:
        given = translation.given
        fresh = {node.name: node for node in translation.nodes}
        added = {name: node for name, node in self.nodes.items() if name not in self.translated}
        same = {name for name in self.nodes if self.translated.get(name) == fresh.get(name)}
        self.nodes = {n: self.nodes[n] if n in same else node for n, node in fresh.items()} | added
        self.translated = fresh
        self.fixed = {n for n in translation.fixed if n in given and is_float(given[n].dtype)}
        needed = {*self.outputs, *(blob for node in fresh.values() for blob in node.reads)}
        self._constants = {
            name: array
            for name, array in translation.constants.items()
            if name in needed and name not in given
        }
        self._fitted = None if translation.read else _signature(given)

    def _read_input(self, declared: Declared, inputs: Mapping[str, object]) -> Array:
        name = repr(declared.name)
        if declared.name not in inputs:
            given = ", ".join(map(repr, inputs)) or "none"
            raise GraphError(f"the model's input {name} is missing. The inputs given are {given}.")
        array = as_real(inputs[declared.name], name)
        if not declared.real:
            read = as_mask if declared.dtype == "bool" else as_indices
            if array.dtype != declared.dtype:
                array = read(array, name).astype(declared.dtype)
        elif not is_float(array.dtype):
            array = array.astype(declared.dtype)
        if declared.shape is not None:
            free = not any(each.type in _MAY_FIX_THE_BATCH for each in self.model.operators)
            expected = [None if free and not i else n for i, n in enumerate(declared.shape)]
            if array.ndim != len(expected) or any(
                n not in (None, found) for n, found in zip(expected, array.shape, strict=True)
            ):
                lengths = ", ".join("any" if n is None else str(n) for n in expected)
                raise InputError(
                    f"the model's input {name} must have shape ({lengths}), but has {array.shape}."
                )
        return array


def _translate(model: Model, t: Translation) -> Translation:
    for operator in model.operators:
        t.operator, first = operator, len(t.nodes)
        inputs = [name or None for name in operator.inputs]
        with about(f"node {operator.name!r} ({operator.type})"), np.errstate(all="ignore"):
            try:
                if operator.type in FOLDS and all(n in t.constants for n in inputs if n):
                    values = [name and t.value(name) for name in inputs]
                    results = t.constant(FOLDS[operator.type](t, *values, **operator.attributes))
                elif operator.type in TRANSLATORS:
                    results = TRANSLATORS[operator.type].function(t, *inputs, **operator.attributes)
                else:
                    raise UnsupportedError("it is supported only for shapes and constants.")
                t.name_outputs([results] if isinstance(results, str) else results, first)
            except RefimplError:
                raise
            except (ValueError, TypeError, LookupError, ArithmeticError) as error:
                shapes = ", ".join(str(t.shape(name)) for name in inputs if name in t.arrays)
                raise GraphError(
                    f"its attributes do not fit its inputs, of shapes {shapes}: {error}."
                ) from error
    return t


def _signature(arrays: Mapping[str, Array]) -> object:
    return {name: (array.shape, array.dtype) for name, array in arrays.items()}
