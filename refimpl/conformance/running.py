"""Running a backend over the cases."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from .drawing.recipes import Trial
from .drawing.selection import Selection
from .files import Where, check_folder, flags, judge_files, make_folder, with_commands
from .judging.examiner import Examiner, examiner_of
from .judging.verdict import Judgement
from .loading import Named, name_of, opened
from .reports import Report
from .reports.results import Failure, Outcome, Progress
from .shrinking.failures import shrunk_failures

_SECONDS_FOR_ERRORS = 60  # of one layer in one dtype. Only hangs add up to this


def conform(
    backend: Named,
    layers: Any = None,
    dtypes: Any = None,
    seed: int = 0,
    conventions: Any = None,
    *,
    precision: str | None = None,
    save: Where | None = None,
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
            for failure in shrunk_failures(examiner, failed):
                failures.append(saved(failure, save, backend, examiner))
    return replace(_report(backend, examiner, outcomes, failures), seed=int(seed))


def replay(
    backend: Named,
    paths: Sequence[Where],
    conventions: Any = None,
    *,
    precision: str | None = None,
    timeout: float = 10.0,
) -> Report:
    """Run a backend on the inputs of some case files, such as saved failures."""
    with opened(backend, timeout) as function:
        examiner = examiner_of(function, conventions, precision)
        outcomes, failures = judge_files(paths, examiner, _rerun(backend, examiner), None)
    return _report(backend, examiner, outcomes, failures)


def saved(failure: Failure, folder: Where | None, target: Named, examiner: Examiner) -> Failure:
    """The failure, once it is in a case file, if there is a folder for that."""
    if not folder:
        return failure
    path = make_folder(folder) / f"{failure.name}.safetensors"
    replace(failure.case, source=f"refimpl conform {_subject(target)}").save(path)
    return with_commands(failure, path, _rerun(target, examiner))


def _examine_all(examiner: Examiner, trials: list[Trial]) -> Iterator[tuple[Trial, Judgement]]:
    lost = 0.0
    for trial in trials:
        if lost > _SECONDS_FOR_ERRORS:
            reason = f"the backend had spent {_SECONDS_FOR_ERRORS} s on errors in this layer"
            yield trial, Judgement(trial.case, "not run", (reason,))
            continue
        began = time.monotonic()
        verdict = examiner.examine(trial.case)
        lost += (time.monotonic() - began) * (verdict.symptom.kind == "raised")
        yield trial, verdict


def _rerun(target: Named, examiner: Examiner) -> list[str]:
    """The command that takes a case file's path next."""
    command = ["refimpl", "conform", name_of(target) or "my_file.py:backend"]
    return [*command, *flags(examiner.extra, examiner.precision), "--case"]


def _subject(target: Named) -> str:
    return name_of(target) or str(getattr(target, "__name__", type(target).__name__))


def _report(
    target: Named, examiner: Examiner, outcomes: list[Outcome], failures: list[Failure]
) -> Report:
    declared, precision = tuple(map(str, examiner.declared)), examiner.precision or None
    return Report(_subject(target), tuple(outcomes), failures, None, declared, precision)
