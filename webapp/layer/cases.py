"""From a page's settings to its case: drawn or stored, and then edited."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from refimpl import Case, Draw, Layer, data
from refimpl.core import Array, InputError, LimitError, RefimplError
from refimpl.core.arrays import is_float
from refimpl.core.backends import choose
from refimpl.core.draw import draw_case
from refimpl.core.errors import about
from refimpl.net.check import _halved

from .. import limits
from ..tables import read_nested, read_number
from .arrays import Shown, cell_name, given_arrays, holds, split_cell
from .fitting import fit_inputs
from .settings import RANDOM, Edit, Settings, Upload

DEFAULT_PICTURE = "boot"
COMFORTABLE = 1_800  # input elements. For more, the picture is halved, to keep the check quick.


@dataclass(frozen=True)
class Prepared:
    """A case within the limits. Its layer is the right one, even if a fault is to be planted."""

    case: Case
    input: str  # the name of the input that it really has
    operations: int
    notes: tuple[str, ...]


def prepare(settings: Settings) -> Prepared:
    notes = []
    if settings.case:
        case, source = settings.case, ""
        layer = type(case.layer)(**case.layer.options | dict(settings.options))
        if layer != case.layer or settings.edits or settings.corner:
            # The results that came with it are then of something else.
            case = replace(case, layer=layer, outputs=(), grad_inputs=())
        case = _corner(case) if settings.corner else case
    else:
        case, source = _draw(settings)
        if settings.input not in ("", source):
            notes.append("A picture does not fit these inputs, so they are random.")

    layer, upstream_names = case.layer, _upstream_names(case.layer)
    upstream_edits = [e for e in settings.edits if e.target.partition("[")[0] in upstream_names]
    input_edits = [edit for edit in settings.edits if edit not in upstream_edits]
    inputs = _with_whole_arrays(case, input_edits, settings, notes)
    inputs = _edited(inputs, given_arrays(layer, inputs), input_edits, notes)
    operations = limits.check_work(layer, inputs)
    if any(interpreted(layer, backend) for backend in (settings.backend, "numpy")):
        limits.check_loops(operations)

    upstream = _upstream(case, inputs, settings.seed, notes)
    given = given_arrays(layer, layer.prepare(inputs)[0], upstream)
    for edit in upstream_edits:
        shown, index = split_cell(edit.target, given)
        if index is None:
            upstream[shown.position] = _reshaped(_whole(edit), shown)
    upstream = _edited(upstream, given, upstream_edits, notes)
    case = replace(case, inputs=tuple(inputs), grad_outputs=tuple(upstream))
    return Prepared(case, source, operations, tuple(notes))


def _corner(case: Case) -> Case:
    """The case with its long axes halved, until a trace of it is quick."""
    layer, inputs = case.layer, list(case.inputs)
    while limits.check_work(layer, inputs) > limits.TRACE_STEPS // 3:
        if not (smaller := _halved(layer, inputs)):
            break
        inputs = smaller
    outputs = layer.forward(*inputs, backend="numpy").outputs
    upstream = tuple(
        g if g is None or g.ndim != y.ndim else g[tuple(map(slice, y.shape))]
        for g, y in zip(case.grad_outputs, outputs, strict=False)
    )
    return replace(case, inputs=tuple(inputs), grad_outputs=upstream)


def _draw(settings: Settings) -> tuple[Case, str]:
    fault, options = settings.fault, dict(settings.options)
    name = settings.input or (RANDOM if fault else DEFAULT_PICTURE)
    try:
        case, used_picture = _draw_within_limits(settings, name)
    except Exception:
        if settings.input:
            raise
        # Nobody asked for a picture, and the layer may need other sizes. Any other error recurs.
        case, used_picture = _draw_within_limits(settings, RANDOM)
    if fault and not used_picture:
        case = replace(fault.example(settings.seed, **options), layer=case.layer)
    return case, name if used_picture else RANDOM


def _draw_within_limits(settings: Settings, name: str) -> tuple[Case, bool]:
    options = {**(settings.fault.options if settings.fault else {}), **dict(settings.options)}

    def attempt(shrink: int) -> tuple[Case, bool]:
        picture = None if name == RANDOM else data.picture(name, shrink)
        source = Draw(settings.seed, picture, limits.DRAWN_ELEMENTS)
        return draw_case(settings.cls, source, options), source.used_picture

    try:
        case, used_picture = attempt(shrink=1)
    except LimitError:
        return attempt(shrink=2)
    if used_picture and sum(a.size for a in case.inputs if a is not None) > COMFORTABLE:
        with suppress(RefimplError):  # a large kernel needs the whole picture
            return attempt(shrink=2)
    return case, used_picture


def interpreted(layer: Layer, backend: str) -> bool:
    versions = (choose(type(layer), direction, backend) for direction in ("forward", "backward"))
    return any(version and version.backend == "loops" for version in versions)


def _upstream_names(layer: Layer) -> set[str]:
    return {t for i, name in enumerate(layer.outputs) for t in (f"d{name}", f"grad_output.{i}")}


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
    given = given_arrays(layer, case.inputs)
    brought: dict[int, Upload] = {}
    for edit in edits:
        shown, index = split_cell(edit.target, given)
        if index is None:
            upload = _whole(edit)
            brought[shown.position] = replace(upload, array=_with_axes_of(shown, upload))
    inputs = _placed(case.inputs, brought)
    if not brought:
        return inputs
    try:
        with about(layer.name):
            layer.prepare(inputs)
    except InputError:
        if settings.case:
            raise
        for position, upload in brought.items():
            count = np.asarray(case.inputs[position]).ndim
            brought[position] = replace(upload, array=_padded(upload.array, count))
        picture = brought[0].array if 0 in brought and brought[0].picture else None
        shapes = {position: upload.array.shape for position, upload in brought.items()}
        inputs = _placed(fit_inputs(layer, shapes, settings.seed, picture), brought)
        if redrawn := [each.name for each in given if each.position not in brought]:
            notes.append(f"Drawn again, to fit your numbers: {', '.join(redrawn)}.")
    return inputs


def _placed(inputs: Sequence[Array | None], brought: Mapping[int, Upload]) -> list[Array | None]:
    return [brought[i].array if i in brought else array for i, array in enumerate(inputs)]


def _with_axes_of(shown: Shown, upload: Upload) -> Array:
    """A table becomes one plane of an image, and a single row or column becomes a vector."""
    array, count = upload.array, shown.array.ndim
    named = all(shown.axes)
    if upload.picture and count < 3 and (named or len(array) == 1):
        array = array.mean(axis=0)
    while array.ndim > count and 1 in array.shape and (named or count == 1):
        array = array.squeeze(array.shape.index(1))
    if shown.kind == "mask" and np.isin(array, (0, 1)).all():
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


def _upstream(case: Case, inputs: list[Array | None], seed: int, notes: list[str]) -> list[Array]:
    """The case's own, wherever they still have the shapes of the outputs."""
    outputs = case.layer.forward(*inputs, backend="numpy", strict=False).outputs
    own = dict(enumerate(case.grad_outputs))
    upstream = []
    for i, (name, output) in enumerate(zip(case.layer.outputs, outputs, strict=True)):
        array = own.get(i)
        if array is None and any(each is not None for each in own.values()):
            array = np.zeros(output.shape)
        elif array is None or array.shape != output.shape:
            array = Draw(seed + 1).values(*output.shape)
            notes += [f"d{name} is random: the case has none that fits."] * (not own)
        upstream.append(np.asarray(array))
    return upstream


def _edited(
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
