"""The whole check of a program: its conduct, its gradients, and then what else was asked for."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from refimpl.core import InputError
from refimpl.core.definition.draw import generator
from refimpl.core.names import find_name
from refimpl.diagnosis import Diagnosis, Note, Topic, conduct
from refimpl.diagnosis.findings import CAUSES
from refimpl.frameworks import Program
from refimpl.frameworks.memory import Memory, dense_layouts, same_bits

from . import higher
from .clock import OutOfTime
from .conduct import Fault, Trials
from .passes import Passes, passes_of
from .procedure import OUT_OF_TIME, Request, check
from .report import GradientReport, Report


@np.errstate(all="ignore")
def check_program(program: Program, request: Request) -> Report:
    generator(request.seed)
    if request.order not in (1, 2):
        raise InputError(f"order must be 1 or 2, but is {request.order!r}.")
    typed = [request.allow] if isinstance(request.allow, str) else request.allow
    request = request._replace(allow=[find_name(each, CAUSES, "cause") for each in typed])

    program = _as_it_will_run(program, request)
    report = _first_order(program, request)
    if report.verdict == "fail":
        report = _explained(report, program, request)
    if program.unread:
        report = report.with_note(Topic.UNREAD.note(", ".join(program.unread)))
    report = _excused(report, request.allow)
    if program.without_gradient:
        listed = ", ".join(f"output {k}" for k in program.without_gradient)
        report = report.with_note(Topic.CONSTANT_OUTPUTS.note(listed))
    if report.verdict != "pass":
        return report

    places, rng = [each.index for each in report.gradients], generator(request.seed)
    more: list[GradientReport] = []
    if request.order == 2:
        found = _further(lambda: higher.second_order(program, places, rng), report, request)
        more += [replace(each, of="second derivative by") for each in found]
    if request.forward_mode:
        found = _further(
            lambda: higher.forward_mode(passes_of(program), places, rng), report, request
        )
        more += map(higher.as_jvp, found)
    elif program.has_jvp:
        report = report.with_note(Topic.JVP.note())
    return _excused(replace(report, gradients=(*report.gradients, *more)), request.allow)


def _as_it_will_run(program: Program, request: Request) -> Program:
    """A function may refuse the order of an input's axes. Its trials then say so."""
    packed = program.in_c_order()
    if any(program.layouts) and dense_layouts(packed.inputs) != dense_layouts(program.inputs):
        with suppress(OutOfTime):
            runs = (Trials(each, request.seed, request.clock).runs() for each in (program, packed))
            return packed if list(runs) == [False, True] else program
    return program


def _first_order(program: Program, request: Request, with_layouts: bool = True) -> Report:
    """A fault of conduct ends the check: finite differences of such code might even crash."""
    trials, meant = Trials(program, request.seed, request.clock), dict[Note, None]()
    request.clock.doing = "trying other layouts of memory"
    try:
        for fault in trials.faults(with_layouts) if any(program.layouts) else ():
            if fault.diagnosis.cause not in request.allow:
                failures = tuple(_failure(program, fault, i) for i in fault.places)
                return Report(failures, (*trials.notes, Topic.UNMEASURED.note()))
            meant[Topic.ALLOWED.note(fault.diagnosis.cause, fault.reason)] = None
    except OutOfTime:
        return OUT_OF_TIME
    strays = "out-of-bounds" in request.allow and not program.remedy
    report = check(passes_of(program.remedied("guard") if strays else program), request)
    return replace(report, noted=(*report.noted, *trials.notes, *meant))


def _failure(program: Program, fault: Fault, i: int) -> GradientReport:
    return GradientReport(i, program.names[i], "fail", fault.reason, *fault.diagnosis)


def _explained(report: Report, program: Program, request: Request) -> Report:
    """A remedy under which the whole check passes tells the cause better than any pattern."""
    for remedy in (
        program.remedies if report.cause not in ("layout", "overwrites", "not-repeatable") else ()
    ):
        remedied = program.remedied(remedy)
        if _acts_otherwise(program, remedied, request):
            found = _first_order(remedied, request, with_layouts=False)
            if found.verdict == "pass":
                return _blaming(report, conduct.REMEDIED[remedy], report.wrong)
    unexplained = [each.index for each in report.gradients if not each.cause]
    return _blaming(report, conduct.DETACHED, program.severed.intersection(unexplained))


def _acts_otherwise(program: Program, other: Program, request: Request) -> bool:
    try:
        ours, theirs = (
            Trials(each, request.seed, request.clock).run(Memory(outside=np.nan)).gradients
            for each in (program, other)
        )
    except (Exception, OutOfTime):
        return False
    return not all(a is b or same_bits(a, b) for a, b in zip(ours, theirs, strict=True))


def _blaming(report: Report, diagnosis: Diagnosis, places: Collection[int]) -> Report:
    gradients = (
        replace(each, cause=diagnosis.cause, evidence=diagnosis.evidence)
        if each.verdict == "fail" and each.index in places
        else each
        for each in report.gradients
    )
    return replace(report, gradients=tuple(gradients))


def _excused(report: Report, allow: Collection[str]) -> Report:
    """A failure of finite differences whose cause is allowed becomes a note."""
    gradients = []
    for each in report.gradients:
        if each.verdict == "fail" and each.cause in allow and each.maps:
            report = report.with_note(Topic.ALLOWED.note(each.cause, each.headline))
            each = replace(
                each, verdict="pass", reason="it differs as allowed", cause="", evidence=""
            )
        gradients.append(each)
    return replace(report, gradients=tuple(gradients))


def _further(
    make: Callable[[], Passes], first: Report, request: Request
) -> Iterable[GradientReport]:
    """What the function refuses to do was not judged, and so cannot pass."""
    try:
        report = check(make(), request)
    except Exception as error:
        report = Report((), obstacle=f"not judged, since it raised {conduct.brief(error)}")
    index, name = first.gradients[0].index, first.gradients[0].name
    return report.gradients or [GradientReport(index, name, "inconclusive", report.obstacle)]
