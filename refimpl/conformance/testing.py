"""The kit as pytest parameters: each case is a test of its own, which pytest-xdist can spread."""

import os
from pathlib import Path
from typing import Any

from .dtypes import precision_name
from .examiner import Backend
from .failures import distil
from .recipes import Trial
from .running import examiner_of, saved
from .selection import Selection
from .targets import opened


def pytest_cases(
    layers: Any = None, dtypes: Any = None, seed: int = 0, *, precision: str | None = None
) -> list[Any]:
    """Values for `pytest.mark.parametrize`, to pass on to `assert_conforms`."""
    import pytest

    selection = Selection(layers, dtypes, seed, precision_name(precision))
    return [pytest.param(trial, id=trial.name) for trials in selection for trial in trials]


def assert_conforms(
    backend: Backend | str | Path,
    case: Trial,
    conventions: Any = None,
    *,
    save: str | os.PathLike[str] | None = None,
) -> None:
    """Fail with the shrunk case, or skip the test if the case is unsupported or proves nothing."""
    import pytest

    __tracebackhide__ = True
    with opened(backend) as function:
        examiner = examiner_of(function, conventions, case.recipe.precision, [case.recipe.layer])
        verdict = examiner.examine(case.case)
        for failure in distil(examiner, [(case, verdict)] * verdict.failed):
            raise AssertionError(str(saved(failure, save, backend, examiner) if save else failure))
    if verdict.status != "pass":
        pytest.skip(f"{verdict.status}: {verdict.lines[0]}")
