"""A visitor's edits: whole arrays in place of the case's own, and then single cells.

Each function adds to `notes` whatever it did that the visitor did not ask for.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from refimpl import Case
from refimpl.core import Array, InputError, Slot
from refimpl.core.arrays import is_float
from refimpl.core.errors import about

from ..tables import read_nested, read_number
from .arrays import Shown, cell_name, holds, shown_arrays, split_cell
from .redrawing import redraw_inputs
from .settings import Edit, Settings, Upload


def edit_inputs(case: Case, settings: Settings, notes: list[str]) -> list[Array | None]:
    edits = [edit for edit in settings.edits if not _is_upstream(edit, case)]
    inputs = _with_whole_arrays(case, edits, settings, notes)
    return _with_cells(inputs, shown_arrays(Case(case.layer, tuple(inputs))), edits, notes)


def edit_upstream(case: Case, settings: Settings, notes: list[str]) -> list[Array | None]:
    edits = [edit for edit in settings.edits if _is_upstream(edit, case)]
    upstream, given = list(case.grad_outputs), shown_arrays(case)
    for edit in edits:
        shown, index = split_cell(edit.target, given)
        if index is None:
            upstream[shown.position] = _reshaped(_whole(edit), shown)
    return _with_cells(upstream, given, edits, notes)


def _is_upstream(edit: Edit, case: Case) -> bool:
    name = edit.target.partition("[")[0].strip()
    slot = Slot.parse(name) or case.slots.find(name)
    return slot is not None and slot.role == "grad_output"


def _whole(edit: Edit) -> Upload:
    if isinstance(edit.value, Upload):
        return edit.value
    with about(edit.target[:40]):
        return Upload(read_nested(edit.value))


def _with_whole_arrays(
    case: Case, edits: list[Edit], settings: Settings, notes: list[str]
) -> list[Array | None]:
    """The inputs, with the visitor's own among them, and the rest drawn anew if need be."""
    layer = case.layer
    given = shown_arrays(Case(layer, case.inputs))
    own: dict[int, Upload] = {}
    for edit in edits:
        shown, index = split_cell(edit.target, given)
        if index is None:
            upload = _whole(edit)
            own[shown.position] = replace(upload, array=_with_axes_of(shown, upload))
    inputs = _placed(case.inputs, own)
    if not own:
        return inputs
    try:
        with about(layer.name):
            layer.prepare(inputs)
    except InputError:
        if settings.case:
            raise
        for position, upload in own.items():
            count = np.asarray(case.inputs[position]).ndim
            own[position] = replace(upload, array=_padded(upload.array, count))
        picture = own[0].array if 0 in own and own[0].picture else None
        shapes = {position: upload.array.shape for position, upload in own.items()}
        inputs = _placed(redraw_inputs(layer, shapes, settings.seed, picture), own)
        if redrawn := [each.name for each in given if each.position not in own]:
            notes.append(f"Drawn again, to fit your numbers: {', '.join(redrawn)}.")
    return inputs


def _placed(inputs: Sequence[Array | None], own: Mapping[int, Upload]) -> list[Array | None]:
    return [own[i].array if i in own else array for i, array in enumerate(inputs)]


def _with_axes_of(shown: Shown, upload: Upload) -> Array:
    """A table becomes one plane of an image, and a single row or column becomes a vector."""
    array, count = upload.array, shown.array.ndim
    named = all(shown.axes)
    if upload.picture and count < 3 and (named or len(array) == 1):
        array = array.mean(axis=0)
    while array.ndim > count and 1 in array.shape and (named or count == 1):
        array = array.squeeze(array.shape.index(1))
    if shown.slot.kind == "mask" and np.isin(array, (0, 1)).all():
        array = array.astype(bool)
    return _padded(array, count) if any(shown.axes) else array


def _padded(array: Array, axes: int) -> Array:
    return array.reshape((1,) * (axes - array.ndim) + array.shape)


def _reshaped(upload: Upload, shown: Shown) -> Array:
    """An upstream gradient has no freedom of shape, but a table may hold its planes in a stack."""
    array, shape = upload.array, shown.array.shape
    is_vector = array.squeeze().ndim < 2
    same_rows = array.squeeze().shape[-1:] == shown.array.squeeze().shape[-1:]
    if array.size != shown.array.size or not (is_vector or same_rows):
        raise InputError(f"{shown.name} must have shape {shape}, but yours has {array.shape}.")
    return array.reshape(shape)


def _with_cells(
    arrays: list[Array], given: list[Shown], edits: list[Edit], notes: list[str]
) -> list[Array]:
    """Copies of the arrays, with single cells set."""
    edited = dict(enumerate(arrays))
    for edit in edits:
        shown, index = split_cell(edit.target, given)
        if index is None:
            continue
        name, position = cell_name(shown.name, index), shown.position
        if not holds(shown, index):
            notes.append(f"The edit of {name} is left out: the shape is now {shown.array.shape}.")
            continue
        with about(name):
            if isinstance(edit.value, Upload):
                raise InputError("a cell takes a number, and not an upload.")
            value = read_number(edit.value)
        if edited[position] is arrays[position]:
            # As floats, so that a label of 1.5 meets the layer's own refusal and is not rounded.
            original = np.asarray(arrays[position])
            edited[position] = original.astype(
                original.dtype if is_float(original.dtype) else float
            )
        edited[position][index] = value
    for position, array in edited.items():
        was_mask = array is not None and np.asarray(arrays[position]).dtype == bool
        if was_mask and np.isin(array, (0, 1)).all():
            edited[position] = array.astype(bool)
    return list(edited.values())
