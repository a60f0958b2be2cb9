"""The work behind a layer's page: draw a case, run both passes, and check the gradients."""

import timeit
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from refimpl import Case, Draw, Input, Report, Run, check_layer, data
from refimpl.core import Array, DefinitionError, LimitError, NoGradientError, RefimplError
from refimpl.core.draw import draw_case
from refimpl.core.errors import GradientShapeError
from refimpl.core.inputs import spread
from refimpl.core.usercode import explain_error

from .settings import RANDOM, Settings

DEFAULT_PICTURE = "boot"
MOST_ELEMENTS = 20_000  # in any one array
COMFORTABLE = 1_800  # input elements. For more, the picture is halved, to keep the check quick.
CHECK_SECONDS = 15


@dataclass(frozen=True)
class Shown:
    """An array of a page. `key` is its name in a case file, or saved.NAME."""

    key: str
    name: str
    array: Array
    heatmap: bool = False


@dataclass(frozen=True)
class Inspection:
    run: Run
    input: str
    groups: dict[str, list[Shown]]  # input, output, saved, grad_output, grad_input
    report: Report
    notes: tuple[str, ...]


@lru_cache(maxsize=32)
def inspect(settings: Settings) -> Inspection:
    """Any error that a visitor, or the author of a layer, can mend is a RefimplError."""
    try:
        return _inspect(settings)
    except RefimplError:
        raise
    except Exception as error:
        if message := explain_error(error):
            raise DefinitionError(message) from error
        raise


def draw(settings: Settings) -> tuple[Case, str]:
    """The case, and the name of the input that it really has."""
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
        return fault.example(settings.seed, **options), RANDOM
    if fault:
        case = replace(case, layer=fault.plant(case.layer))
    return case, name if used_picture else RANDOM


def _draw_within_limits(settings: Settings, name: str) -> tuple[Case, bool]:
    options = {**(settings.fault.options if settings.fault else {}), **dict(settings.options)}

    def attempt(shrink: int) -> tuple[Case, bool]:
        picture = None if name == RANDOM else data.picture(name, shrink)
        source = Draw(settings.seed, picture, MOST_ELEMENTS)
        return draw_case(settings.cls, source, options), source.used_picture

    try:
        case, used_picture = attempt(shrink=1)
    except LimitError:
        return attempt(shrink=2)
    if used_picture and sum(a.size for a in case.inputs if a is not None) > COMFORTABLE:
        try:
            return attempt(shrink=2)
        except RefimplError:
            pass  # a large kernel needs the whole picture
    return case, used_picture


def _inspect(settings: Settings) -> Inspection:
    case, source = draw(settings)
    run = case.layer.forward(*case.inputs, backend=settings.backend)
    notes = []
    if settings.input not in ("", source):
        notes.append("A picture does not fit these inputs, so they are random.")
    gradients: tuple[Array | None, ...] = ()
    try:
        gradients = run.backward(*case.grad_outputs)
    except NoGradientError as error:
        report = Report((), obstacle=str(error))
    except GradientShapeError:
        report = _check(case, settings.backend, settings.seed)
    else:
        report = _check_quickly(case, run, gradients, settings)

    described = spread(case.layer.declared_inputs(), len(case.inputs))
    results = [(name, Input(name)) for name in case.layer.outputs]
    groups = {
        "input": _shown("input", described, run.inputs),
        "output": _shown("output", results, run.outputs),
        "saved": [Shown(f"saved.{name}", name, array) for name, array in run.saved.items()],
        "grad_output": _shown("grad_output", results, case.grad_outputs),
        "grad_input": _shown("grad_input", described, gradients),
    }
    return Inspection(run, source, groups, report, tuple(notes))


def _shown(
    group: str, described: list[tuple[str, Input]], arrays: tuple[Array, ...]
) -> list[Shown]:
    gradient = group.startswith("grad")
    return [
        Shown(f"{group}.{i}", "d" * gradient + name, array, each.heatmap and not gradient)
        for i, ((name, each), array) in enumerate(zip(described, arrays, strict=False))
        if array is not None
    ]


def _check_quickly(
    case: Case, run: Run, gradients: tuple[Array, ...], settings: Settings
) -> Report:
    """Finite differences take many passes, so NumPy stands in for a backend that equals it."""
    if _numpy_can_stand_in(case, run, gradients):
        report = _check(case, "numpy", settings.seed)
        if report.verdict == "pass":
            note = f"{settings.backend} gave the same results as numpy, which took the steps"
            return replace(report, notes=(*report.notes, note))
    return _check(case, settings.backend, settings.seed)


def _numpy_can_stand_in(case: Case, run: Run, gradients: tuple[Array, ...]) -> bool:
    """Whether NumPy runs other code than `run` did, and gets the same results."""
    fast = case.layer.forward(*case.inputs, backend="numpy")
    if (run.backend, run.backward_backend) == (fast.backend, fast.backward_backend):
        return False
    try:
        theirs = (*fast.outputs, *fast.backward(*case.grad_outputs))
    except GradientShapeError:
        return False
    return all(map(_same, (*run.outputs, *gradients), theirs))


def _same(a: Array | None, b: Array | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-12 * np.abs(b).max(initial=0))


def _check(case: Case, backend: str, seed: int) -> Report:
    """Element by element, so that the maps are whole, unless the layer is too slow for that."""
    one_pass = min(
        timeit.repeat(lambda: case.layer.forward(*case.inputs, backend=backend), number=1, repeat=3)
    )
    return check_layer(
        case.layer, case.inputs, backend, seed,
        grad_outputs=case.grad_outputs,
        max_elements=min(int(1.5 / one_pass), 2 * COMFORTABLE),
        seconds=CHECK_SECONDS,
    )  # fmt: skip
