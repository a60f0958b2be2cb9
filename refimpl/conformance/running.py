"""Running a backend over the cases."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from refimpl.core import Case, Layer

from .conventions import Declared
from .diagnosis import diagnose
from .dtypes import precision_name
from .examiner import Backend, Examiner
from .failures import distil, failure_of
from .files import check_folder, flags, judge_files, make_folder, with_commands
from .judging import Verdict
from .recipes import Trial
from .report import Failure, Outcome, Progress, Report
from .selection import Selection
from .targets import name_of, opened

_SECONDS_FOR_ERRORS = 60  # of one layer in one dtype. Only hangs add up to this


def conform(
    backend: Backend | str | Path,
    layers: Any = None,
    dtypes: Any = None,
    seed: int = 0,
    conventions: Any = None,
    *,
    precision: str | None = None,
    save: str | os.PathLike[str] | None = None,
    timeout: float = 10.0,
    progress: Progress | None = None,
) -> Report:
    """Test `backend(layer, inputs, grad_outputs) -> (outputs, grad_inputs)`, forward and backward.

    The backend raises NotImplementedError for what it lacks, and gives grad_inputs=None if it is
    forward-only. It may also be named, as the command names it: "torch", "my_file.py:backend", or
    a shared library, which may take `timeout` seconds for a case.

    The default is every layer, in float32. `conventions` declares where the backend may follow
    another framework, as in {"ties": "split"}, and `precision` an arithmetic coarser than its
    arrays, such as "tf32". Attributes of the backend with those names count too. The shrunk
    failures are written to the folder `save`, if one is given.
    """
    selection = Selection(layers, dtypes, seed)
    if save:
        check_folder(save)
    outcomes: list[Outcome] = []
    failures: list[Failure] = []
    with opened(backend, timeout) as function:
        examiner = examiner_of(function, conventions, precision, selection.layers)
        selection.precision = examiner.precision
        for done, trials in enumerate(selection):
            examined = []
            for trial, verdict in _examine_all(examiner, trials):
                examined.append((trial, verdict))
                if progress:
                    progress((done + len(examined) / len(trials)) / len(selection), trial.name)
            # One case can match a convention by luck, while others show that it is not followed.
            refuted = {each for _, verdict in examined for each in verdict.refutes}
            failed = []
            for trial, verdict in examined:
                lucky = not refuted.isdisjoint(verdict.conventions)
                outcome = Outcome.of(trial.name, verdict)
                outcomes.append(replace(outcome, convention=None) if lucky else outcome)
                failed += [(trial, verdict)] * (verdict.failed and not lucky)
            for failure in distil(examiner, failed):
                failures.append(saved(failure, save, backend, examiner) if save else failure)
    return _report(backend, examiner, outcomes, failures, seed)


def replay(
    backend: Backend | str | Path,
    paths: Sequence[str | os.PathLike[str]],
    conventions: Any = None,
    *,
    precision: str | None = None,
    timeout: float = 10.0,
) -> Report:
    """Run a backend on the inputs of some case files, such as saved failures."""
    with opened(backend, timeout) as function:
        examiner = examiner_of(function, conventions, precision)

        def examine(path: Path, case: Case) -> tuple[Verdict, Failure | None]:
            verdict = examiner.examine(case)
            if not verdict.failed:
                return verdict, None
            failure = failure_of(str(path), verdict, diagnose(verdict, examiner))
            return verdict, with_commands(failure, path, _rerun(backend, examiner))

        outcomes, failures = judge_files(paths, examine)
    return _report(backend, examiner, outcomes, failures)


def examiner_of(
    backend: Backend, conventions: Any, precision: str | None, layers: Sequence[type[Layer]] = ()
) -> Examiner:
    own = Declared.parse(getattr(backend, "conventions", None), layers)
    coarse = precision_name(precision) or precision_name(getattr(backend, "precision", None))
    return Examiner(backend, own, Declared.parse(conventions, layers), coarse)


def saved(
    failure: Failure,
    folder: str | os.PathLike[str],
    target: Backend | str | Path,
    examiner: Examiner,
) -> Failure:
    """The failure, once it is in a case file."""
    path = make_folder(folder) / f"{failure.name}.safetensors"
    replace(failure.case, source=f"refimpl conform {_subject(target)}").save(path)
    return with_commands(failure, path, _rerun(target, examiner))


def _examine_all(examiner: Examiner, trials: list[Trial]) -> Iterator[tuple[Trial, Verdict]]:
    lost = 0.0
    for trial in trials:
        if lost > _SECONDS_FOR_ERRORS:
            reason = f"the backend had spent {_SECONDS_FOR_ERRORS} s on errors in this layer"
            yield trial, Verdict(trial.case, "not run", (reason,))
            continue
        began = time.monotonic()
        verdict = examiner.examine(trial.case)
        lost += (time.monotonic() - began) * verdict.symptom.startswith("raised")
        yield trial, verdict


def _rerun(target: Backend | str | Path, examiner: Examiner) -> list[str]:
    """The command that takes a case file's path next."""
    command = ["refimpl", "conform", name_of(target) or "my_file.py:backend"]
    return [*command, *flags(examiner.extra, examiner.precision), "--case"]


def _subject(target: Backend | str | Path) -> str:
    return name_of(target) or str(getattr(target, "__name__", type(target).__name__))


def _report(
    target: Backend | str | Path,
    examiner: Examiner,
    outcomes: list[Outcome],
    failures: list[Failure],
    seed: int | None = None,
) -> Report:
    declared = tuple(map(str, examiner.declared.declarations))
    seed = None if seed is None else int(seed)
    precision = examiner.precision or None
    return Report(_subject(target), tuple(outcomes), failures, seed, declared, precision)
