"""Marking a file in a process of its own, so that whatever it does costs that exercise alone.

This guards against accidents. It is no sandbox: the file runs with the rights of whoever marks it.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import refimpl
from refimpl.core import InputError

from .catalogue import Exercise
from .marks import Mark
from .worker import MARK_FILE

# The process stops itself on time, and says on which line. This is for one that cannot, and
# covers the start of Python on a busy machine.
_GRACE = 10
_MARKING = "REFIMPL_MARKING"
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", _MARKING), "1"),
    "MPLBACKEND": "Agg",  # a forgotten plot or breakpoint must not wait for anyone
    "PYTHONBREAKPOINT": "0",
}


@dataclass(frozen=True)
class Limits:
    """For each exercise. Setting `cancelled` ends those that are running."""

    seconds: float = 60
    megabytes: int = 2048
    cancelled: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        if not 0 < self.seconds <= 3600:
            raise InputError(f"seconds must be above 0 and at most 3600, but is {self.seconds}.")


def mark_apart(exercise: Exercise, path: Path, limits: Limits) -> Mark:
    """The process works on a copy in a scratch folder, so what it writes there is thrown away."""
    if _MARKING in os.environ:  # or each process would start the next, without end
        raise InputError("grade(...) belongs in the notebook. Take it out of the exercise's file.")
    with tempfile.TemporaryDirectory(prefix="refimpl-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder).resolve()
        try:
            shutil.copyfile(path, scratch / exercise.file_name)
        except OSError as error:
            return Mark(exercise.name, "unmarked", f"{path.name} cannot be read: {error.strerror}.")
        arguments = exercise.name, scratch, path.parent.resolve(), limits.seconds, limits.megabytes
        status = _run([str(each) for each in arguments], limits)
        if status is None:
            message = f"It was stopped after {limits.seconds:g} s. Does every loop end?"
            return Mark(exercise.name, "timeout", message)
        try:
            return Mark.loads((scratch / MARK_FILE).read_text(encoding="ascii"))
        except (OSError, ValueError, TypeError, KeyError):
            return Mark(exercise.name, "error", _how_it_ended(status))


def _run(arguments: list[str], limits: Limits) -> int | None:
    """The worker's exit status, or None if it had to be stopped."""
    paths = os.environ.get("PYTHONPATH"), str(Path(refimpl.__file__).parents[1])
    process = subprocess.Popen(
        [sys.executable, "-BPc", "from refimpl.course.worker import main; main()", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(filter(None, paths))},
        start_new_session=True,  # its children are then a group that can be ended with it
    )
    deadline = time.monotonic() + limits.seconds + _GRACE
    try:
        while process.poll() is None and time.monotonic() < deadline:
            if limits.cancelled.wait(0.02):
                break
        return process.returncode
    finally:
        if os.name == "posix":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def _how_it_ended(status: int) -> str:
    if status < 0:
        return (
            f"It crashed ({signal.strsignal(-status)}). "
            "Does it write past the end of an array, or to a gradient that is not wanted?"
        )
    return f"It ended Python, with exit status {status}, before it could be marked."
