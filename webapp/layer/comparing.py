"""Results side by side: one backend beside the loops, and a case file's beside the reference."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from refimpl import BACKENDS, Case, Layer, RefimplError
from refimpl.conformance.tolerance import expect
from refimpl.core import Array, NoGradientError
from refimpl.core.arrays import widest
from refimpl.core.arrays.device import to_host
from refimpl.core.errors import GradientShapeError
from refimpl.core.names import find_name
from refimpl.core.running.backends import choose, require

from .. import limits
from .arrays import Shown, cell_name, difference, gaps_between, index_of_largest, largest
from .grids import WRONG, Grid, Slices, grid, marks_of
from .inspection import Inspection

_TIMING_SECONDS = 0.03  # a pass is repeated for this long, and its best time counts
_ON_REQUEST = {
    "numba": "Click it to compile the loops, which takes some seconds.",
    "cupy": "Click it to run it, if the server has a GPU.",
}


@dataclass(frozen=True)
class Version:
    """One backend's results and times, or else why it has none."""

    backend: str
    results: Mapping[str, Array]
    seconds: tuple[float, ...] = ()  # of forward, and of backward if there is one
    note: str = ""


@dataclass(frozen=True)
class Difference:
    """One result of two sources. `wrong` counts the cells that are out of tolerance."""

    shown: Shown
    grids: tuple[Grid, ...]
    largest: float
    wrong: int
    remark: str


@dataclass(frozen=True)
class Comparison:
    reference: str
    chosen: str
    versions: list[Version]
    largest: dict[str, float]  # each backend's largest difference from the reference
    differences: list[Difference]


def compare(found: Inspection, asked: str, slices: Slices) -> Comparison:
    """Each backend, with any planted fault, against the loops of the right layer."""
    chosen = find_name(asked or found.settings.backend, BACKENDS, "backend")
    chosen = "numpy" if chosen == "loops" else chosen
    versions = [_kept_version(found, backend, chosen) for backend in BACKENDS]
    reference = "loops" if found.operations <= limits.LOOP_OPERATIONS else "numpy"
    truth = _kept_version(found, reference, chosen).results
    differences = {
        each.backend: [
            _difference(shown, each.results[shown.key], truth[shown.key], None, slices,
                        (each.backend, reference))
            for shown in found.arrays
            if shown.key in each.results and shown.key in truth
        ]
        for each in versions
    }  # fmt: skip
    sizes = {name: max(d.largest for d in each) for name, each in differences.items() if each}
    return Comparison(reference, chosen, versions, sizes, differences[chosen])


def beside_the_reference(found: Inspection, slices: Slices) -> list[Difference]:
    """The results that came in the case file, or else those of a faulty forward pass."""
    case = found.case
    theirs, title = results_in_file(found), "the file"
    if not theirs:
        theirs, title = _by_key(found.run.outputs, ()), "with the bug"
    given = [each.array for each in found.group("input") if each.kind in ("float", "statistic")]
    precision = case.precision or widest(given).name
    expected = found.once("expected", lambda _: expect(case, precision))
    differences = [
        _difference(shown, theirs[key], expected[key].value, expected[key].allowed, slices,
                    (title, "the reference"))
        for shown in found.arrays
        if (key := shown.key) in theirs and key in expected
    ]  # fmt: skip
    return sorted(differences, key=lambda each: not each.wrong)


def results_in_file(found: Inspection) -> dict[str, Array]:
    return _by_key(found.case.outputs, found.case.grad_inputs)


def has_rival(found: Inspection) -> bool:
    fault = found.settings.fault
    return bool(results_in_file(found) or (fault and fault.direction == "forward"))


def _difference(
    shown: Shown, theirs: Array, truth: Array, allowed: Array | None, slices: Slices,
    titles: tuple[str, str],
) -> Difference:  # fmt: skip
    theirs, truth = np.asarray(theirs, float), np.asarray(truth, float)
    if theirs.shape != truth.shape:
        remark = f"It has shape {theirs.shape}, where {titles[1]} has {truth.shape}."
        return Difference(shown, (), np.inf, max(truth.size, 1), remark)
    gaps = gaps_between(theirs, truth)
    wrong = np.zeros(gaps.shape, bool) if allowed is None else gaps > allowed
    marks, remark = None, ""
    if allowed is not None and wrong.any():
        worst = index_of_largest(np.where(wrong, gaps, -1))
        marks = marks_of({WRONG: wrong})
        slices = {gaps.shape: worst, **slices}
        remark = (
            f"The worst is {cell_name(shown.name, worst)}: {theirs[worst]:.8g}, "
            f"where {titles[1]} has {truth[worst]:.8g} ± {allowed[worst]:.1g}."
        )
    limit = largest(theirs, truth)
    grids = (
        grid(shown, slices, theirs, titles[0], limit, marks),
        grid(shown, slices, truth, titles[1], limit),
        grid(shown, slices, difference(theirs, truth), "difference", marks=marks, scale="signed"),
    )
    return Difference(shown, grids, float(gaps.max(initial=0)), int(wrong.sum()), remark)


def _by_key(outputs: tuple[Array, ...], gradients: tuple[Array, ...]) -> dict[str, Array]:
    return {
        f"{group}.{i}": to_host(array)
        for group, arrays in (("output", outputs), ("grad_input", gradients))
        for i, array in enumerate(arrays)
        if array is not None
    }


def _kept_version(found: Inspection, backend: str, chosen: str) -> Version:
    key = ("version", backend)
    if backend in _ON_REQUEST and backend != chosen and not found.has(key):
        return Version(backend, {}, note=_ON_REQUEST[backend])
    # The loops are the specification, so they are never those of a planted fault.
    layer = found.case.layer if backend == "loops" else found.run.layer
    return found.once(key, lambda _: _version(replace(found.case, layer=layer), backend, found))


def _version(case: Case, backend: str, found: Inspection) -> Version:
    try:
        require(backend)
        fallbacks = _fallbacks(case.layer, backend)
        if backend == "loops" or "loops" in fallbacks.values():
            limits.check_loops(found.operations)
        run, forward = _timed(lambda: case.layer.forward(*case.inputs, backend=backend), backend)
    except RefimplError as error:
        return Version(backend, {}, note=str(error))
    note = " ".join(
        f"Its {direction} pass runs on {other}." for direction, other in fallbacks.items()
    )
    try:
        gradients, backward = _timed(lambda: run.backward(*case.grad_outputs), backend)
    except (NoGradientError, GradientShapeError) as error:
        return Version(backend, _by_key(run.outputs, ()), (forward,), str(error))
    return Version(backend, _by_key(run.outputs, gradients), (forward, backward), note)


def _fallbacks(layer: Layer, backend: str) -> dict[str, str]:
    versions = (choose(type(layer), direction, backend) for direction in ("forward", "backward"))
    return {each.direction: each.backend for each in versions if each and each.backend != backend}


def _timed(work: Callable[[], Array], backend: str) -> tuple[Array, float]:
    """The result, and the best time. The results come back to the host, so a GPU has finished."""
    if backend in _ON_REQUEST:
        work()  # compiles
    times: list[float] = []
    while sum(times) < _TIMING_SECONDS and len(times) < 20:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, min(times)
