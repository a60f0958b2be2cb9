"""refimpl conform, cases and verify"""

import ctypes
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar
from rich.text import Text

from refimpl import conformance
from refimpl.conformance.isolation import opened_for_a_command
from refimpl.conformance.loading import Loader, is_library
from refimpl.conformance.reports import Interrupted, Report
from refimpl.conformance.reports.results import Progress
from refimpl.conformance.running import replay
from refimpl.core import InputError
from refimpl.core.files import write_whole

_FAILURES, _CASES = Path("refimpl-failures"), Path("refimpl-cases")
_SECONDS_BETWEEN_LINES = 5  # of progress, where stderr is a log and not a terminal
_LIBRARY_SECONDS, _PYTHON_SECONDS = 10.0, 30.0  # for a case. Python may compile on a first call
_CTRL_C = 130  # the exit status that shells give it
_STYLES = {
    r"\b(PASSED|pass(?= \d))": "bold green",
    r"\b(FAIL|FAILED|UNREADABLE)\b": "bold red",
    r"\b(CONVENTION|INTERRUPTED|NOTHING WAS CHECKED)\b": "bold yellow",
}

_LAYERS = "A layer or my_file.py:MyLayer, or several with commas. Default: all."
_OWN = "A layer of your own that the files name, as my_file.py:MyLayer."
_DTYPES = "float64, float32 (the default), float16, bfloat16, all."
_DECLARE = "Declare a convention, as in ties=split or SequenceMax.ties=split."
_COARSER = "An arithmetic coarser than the arrays, such as tf32."
_BACKENDS = (
    "my_file.py:function, a shared library, torch, jax, onnxruntime, "
    "or our own loops, numpy, numba or cupy."
)
_FILES = "Run this case file or folder, in place of drawn cases."
_TIMEOUT = "Seconds to answer a case. Default: 30, and 10 for a library."
_IN_PROCESS = "Run a Python backend in this process, for a debugger. A crash then ends the run."

Layers = Annotated[list[str] | None, typer.Option("--layer", "--layers", "-l", help=_LAYERS)]
Dtypes = Annotated[list[str] | None, typer.Option("--dtype", "--dtypes", "-d", help=_DTYPES)]
Seed = Annotated[int, typer.Option(min=0, help="Another seed gives other cases.")]
Conventions = Annotated[
    list[str] | None, typer.Option("--convention", "-c", metavar="NAME=VALUE", help=_DECLARE)
]
Precision = Annotated[str | None, typer.Option(help=_COARSER)]
Json = Annotated[Path | None, typer.Option("--json", help="Write a JSON report. - prints it.")]
JUnit = Annotated[Path | None, typer.Option("--junit", help="Write a JUnit XML report.")]
Html = Annotated[Path | None, typer.Option("--html", help="Write the report as one HTML page.")]


def conform(
    backend: Annotated[str, typer.Argument(help=_BACKENDS)],
    layers: Layers = None,
    dtypes: Dtypes = None,
    seed: Seed = 0,
    conventions: Conventions = None,
    precision: Precision = None,
    files: Annotated[list[Path] | None, typer.Option("--case", help=_FILES)] = None,
    out: Annotated[Path, typer.Option(help="The folder for the failures' case files.")] = _FAILURES,
    timeout: Annotated[float | None, typer.Option(help=_TIMEOUT)] = None,
    in_process: Annotated[bool, typer.Option("--in-process", help=_IN_PROCESS)] = False,
    json: Json = None,
    junit: JUnit = None,
    html: Html = None,
) -> None:
    """Test a backend against every layer, forward and backward."""
    if files and (dtypes or any(".py" not in each and ":" not in each for each in layers or ())):
        raise InputError(
            "a case file has its own layer and dtype. Leave out --dtype, and give --layer only "
            "for a layer of your own, as my_file.py:MyLayer."
        )
    if timeout is None:
        timeout = _LIBRARY_SECONDS if is_library(backend) else _PYTHON_SECONDS

    def run(progress: Progress) -> Report:
        loader = Loader(backend)
        with opened_for_a_command(loader, timeout, in_process) as target:
            given: Any = {"conventions": conventions, "precision": precision}
            chosen = loader.layers(layers) if layers else None
            if files:
                return replay(target, files, loader.find, layers=chosen or (), **given)
            given |= {"save": out, "progress": progress}
            return conformance.conform(target, chosen, dtypes, seed, **given)

    _Outlets(json, junit, html).report_on(run)


def cases(
    folder: Annotated[Path, typer.Argument(help="Where the case files go.")] = _CASES,
    layers: Layers = None,
    dtypes: Dtypes = None,
    seed: Seed = 0,
    precision: Precision = None,
) -> None:
    """Write case files, for a backend in any language to fill with its results."""
    with _progress() as progress:
        paths = conformance.write_cases(
            folder,
            Loader().layers(layers) if layers else None,
            dtypes,
            seed,
            precision=precision,
            progress=progress,
        )
    print(f"Wrote {len(paths):,} case files to {folder}.")
    print("Add output.I and grad_input.I to each, and judge them with `refimpl verify`.")


def verify(
    paths: Annotated[list[Path], typer.Argument(help="Case files, or folders of them.")],
    layers: Annotated[
        list[str] | None, typer.Option("--layer", "--layers", "-l", help=_OWN)
    ] = None,
    conventions: Conventions = None,
    precision: Precision = None,
    json: Json = None,
    junit: JUnit = None,
    html: Html = None,
) -> None:
    """Judge the results in case files."""

    def run(progress: Progress) -> Report:
        own = Loader().layers(layers or ())
        return conformance.verify(
            paths, conventions, layers=own, precision=precision, progress=progress
        )

    _Outlets(json, junit, html).report_on(run)


@contextmanager
def _progress() -> Iterator[Progress]:
    """A bar on stderr. What a backend prints goes there too, so that stdout holds the report."""
    console = Console(file=sys.stderr)
    label = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), label
    bar = ProgressBar(*columns, console=console, transient=True, disable=not console.is_terminal)
    task, logged = bar.add_task("", total=1), time.monotonic()

    def show(share: float, what: str) -> None:
        nonlocal logged
        bar.update(task, completed=share, description=what)
        if bar.disable and time.monotonic() > logged + _SECONDS_BETWEEN_LINES:
            logged = time.monotonic()
            print(f"[{'#' * int(20 * share):.<20}] {share:.0%} {what}", file=sys.stderr, flush=True)

    with _stdout_on_stderr(), bar:
        yield show


@contextmanager
def _stdout_on_stderr() -> Iterator[None]:
    """For Python, and for C, which writes to the descriptor."""
    sys.stdout.flush()
    stdout, descriptor = sys.stdout, os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(descriptor, 1)
        os.close(descriptor)


class _Outlets:
    """Where a report goes. A path that cannot work is refused before the run, and not after it."""

    def __init__(self, json: Path | None, junit: Path | None, html: Path | None) -> None:
        formats = {Report.to_json: json, Report.to_junit: junit, Report.to_html: html}
        self.writers = [(path, write) for write, path in formats.items() if path]
        for path, _ in self.writers:
            if path.is_dir() or not path.parent.is_dir():
                problem = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
                raise InputError(f"{path}: a report cannot be written there, since {problem}.")

    def report_on(self, run: Callable[[Progress], Report]) -> NoReturn:
        try:
            with _progress() as progress:
                report = run(progress)
        except Interrupted as stop:
            report = stop.report
        if not any(str(path) == "-" for path, _ in self.writers):
            text = Text(str(report))
            for pattern, style in _STYLES.items():
                text.highlight_regex(pattern, style)
            Console(soft_wrap=True).print(text)
        for path, write in self.writers:
            if str(path) == "-":
                print(write(report))
            else:
                _write(path, write(report).encode(errors="backslashreplace"))
        if report.interrupted:
            raise typer.Exit(_CTRL_C)
        unreadable = any(each.status == "unreadable" for each in report.outcomes)
        raise typer.Exit(0 if report.passed else 2 if unreadable and not report.failures else 1)


def _write(path: Path, content: bytes) -> None:
    """A link stays a link, and a pipe or a device cannot be replaced."""
    try:
        if (path.exists() and not path.is_file()) or str(path).startswith(("/dev/std", "/dev/fd")):
            path.write_bytes(content)
        else:
            write_whole(path.resolve(), content)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from error
