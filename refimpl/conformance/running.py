"""Running a backend over the cases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .drawing.recipes import Trial
from .drawing.selection import Selection
from .files import Find, Where, check_folder, flags, judge_files, make_folder, with_commands
from .giving_up import Losses
from .judging.examiner import Examiner, examiner_of
from .judging.verdict import Judgement
from .loading import Named, name_of, opened
from .reports import Report, finished
from .reports.results import INTERRUPTED, Failure, Outcome, Progress
from .shrinking.failures import Failed, shrunk_failures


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

    After Ctrl-C, the KeyboardInterrupt has what was done as its `report`.
    """
    selection = Selection(layers, dtypes, seed)
    if save:
        check_folder(save)
    with opened(backend, timeout) as function:
        examiner = examiner_of(function, conventions, precision, selection.layers)
        selection.precision = examiner.precision
        run = _Run(examiner, selection, progress or (lambda share, name: None))
        for place in range(len(selection)):
            failures = run.examine(place)
            run.failures += [saved(each, save, backend, examiner) for each in failures]
    report = _report(backend, examiner, run.outcomes, run.failures)
    return finished(replace(report, seed=int(seed), interrupted=run.interrupted))


def replay(
    backend: Named,
    paths: Sequence[Where],
    find: Find,
    conventions: Any = None,
    *,
    layers: Any = (),
    precision: str | None = None,
) -> Report:
    """Run a backend on the inputs of some case files, such as saved failures."""
    with opened(backend) as function:
        examiner = examiner_of(function, conventions, precision, layers)
        judged = judge_files(paths, examiner, find, _rerun(backend, examiner), None)
    report = _report(backend, examiner, judged.outcomes, judged.failures)
    return finished(replace(report, interrupted=judged.interrupted))


def saved(failure: Failure, folder: Where | None, target: Named, examiner: Examiner) -> Failure:
    """The failure, once it is in a case file, if there is a folder for that."""
    if not folder:
        return failure
    path = make_folder(folder) / f"{failure.name}.safetensors"
    replace(failure.case, source=f"refimpl conform {_subject(target)}").save(path)
    return with_commands(failure, path, _rerun(target, examiner))


class _Run:
    """What has been found so far. A run that stops early still lists all that it left out."""

    def __init__(self, examiner: Examiner, selection: Selection, progress: Progress) -> None:
        self.examiner, self.selection, self.progress = examiner, selection, progress
        self.outcomes: list[Outcome] = []
        self.failures: list[Failure] = []
        self.losses, self.interrupted = Losses(), False

    def examine(self, place: int) -> list[Failure]:
        """The failures of one layer in one dtype."""
        trials: list[Trial] = []
        verdicts: list[Judgement] = []
        cls, dtype = self.selection.groups[place]
        self.losses.begin(cls)
        try:
            trials = [] if self._stopped else self.selection.trials(cls, dtype)
            while len(verdicts) < len(trials) and not self._stopped:
                trial = trials[len(verdicts)]
                verdicts.append(self.losses.examine(self.examiner, trial.case))
                done = place + len(verdicts) / len(trials)
                self.progress(done / len(self.selection), trial.name)
        except KeyboardInterrupt:
            self.interrupted = True
        failed = self._record(list(zip(trials, verdicts, strict=False)))
        names = [each.name for each in trials[len(verdicts) :]]
        if self._stopped:
            for name in names if trials else [f"{cls.__name__}-{dtype}"]:
                self.outcomes.append(Outcome(name, cls.__name__, dtype, "not run", self._stopped))
        try:
            if not (self.interrupted or self.losses.hopeless):
                return list(shrunk_failures(self.examiner, failed))
        except KeyboardInterrupt:
            self.interrupted = True
        return list(shrunk_failures(self.examiner, failed, calls=False))

    @property
    def _stopped(self) -> str:
        return INTERRUPTED if self.interrupted else self.losses.reason

    def _record(self, examined: list[tuple[Trial, Judgement]]) -> list[Failed]:
        """Add the outcomes, and return the cases that count as failed."""
        # One case can match a convention by luck, while others show that it is not followed.
        refuted = {each for _, verdict in examined for each in verdict.refutes}
        failed = []
        for trial, verdict in examined:
            lucky = not refuted.isdisjoint(verdict.conventions)
            outcome = Outcome.of(trial.name, verdict)
            self.outcomes.append(replace(outcome, convention=None) if lucky else outcome)
            failed += [(trial, verdict)] * (verdict.failed and not lucky)
        return failed


def _rerun(target: Named, examiner: Examiner) -> list[str]:
    """The command that takes a case file's path next."""
    command = ["refimpl", "conform", name_of(target) or "my_file.py:backend"]
    return [*command, *flags(examiner.extra, examiner.precision), "--case"]


def _subject(target: Named) -> str:
    return name_of(target) or str(getattr(target, "__name__", type(target).__name__))


def _report(
    target: Named, examiner: Examiner, outcomes: Sequence[Outcome], failures: list[Failure]
) -> Report:
    declared, precision = tuple(map(str, examiner.declared)), examiner.precision or None
    return Report(_subject(target), tuple(outcomes), failures, None, declared, precision)
