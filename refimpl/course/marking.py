"""Marking one layer. The tests go from plain to hard, and the first that fails gives the hint."""

import linecache
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import refimpl
from refimpl.core import Array, Case, Layer, Slot
from refimpl.core.definition.options import options_of
from refimpl.core.errors import GradientShapeError

from .calls import Calls, growing_line, recording
from .catalogue import Exercise
from .marks import Mark, Picture
from .scope import Scope
from .threads import launch

_MOST_ELEMENTS = 200  # of a case of the kit, since a student's loops are interpreted
_ROUGHLY = 1e-4  # for a first look. The checker and the kit then look closely
_HIDDEN_LOOPS = {"vectorize", "frompyfunc", "apply_along_axis"}


class Wrong(Exception):
    """The work is not right, and this is what the student is told."""

    def __init__(self, message: str, advice: str = "", picture: Picture | None = None) -> None:
        super().__init__(message)
        self.advice, self.picture = advice, picture


@dataclass(frozen=True)
class Marker:
    exercise: Exercise
    scope: Scope
    theirs: Callable[[Layer], Layer]  # the student's layer, with the options of one of ours
    rules: bool = True  # whether it matters how the results come about

    def mark(self) -> Mark:
        """An error in the student's code is left to the caller."""
        examples = self.scope.examples()
        try:
            for case in examples:
                self._compare(case)
            if self.rules and self.exercise.kind == "vectorize":
                self._refuse_loops(examples)
            for case in examples[:3]:
                self._check_gradients(case)
            self._ask_for_each_gradient(examples[0])
            for case in self.scope.extremes():
                self._compare(case, "It is right on ordinary numbers, but not on large ones.\n")
            count = self._conform()
        except Wrong as wrong:
            hint = f"{wrong.advice} {self.exercise.hint}".strip()
            return Mark(self.exercise.name, "fail", str(wrong), hint, wrong.picture)
        message = f"It passes the gradient checker, and {count} cases of the conformance kit."
        return Mark(self.exercise.name, "pass", message)

    def _run(self, case: Case) -> tuple[Sequence[Array], Sequence[Array | None]]:
        """The student's outputs and gradients, if they are the student's own."""
        with recording() as forward:
            run = self.theirs(case.layer).forward(*case.inputs)
        self._refuse_borrowing(forward)
        with recording() as backward:
            try:
                gradients = run.backward(*case.grad_outputs)
            except GradientShapeError as error:
                raise Wrong(f"{self._setting(case)}, a shape is wrong.\n{error}") from error
        self._refuse_borrowing(backward)
        if self.rules:
            passes = run.layer.forward_loops, run.layer.forward_vectorized
            if any(backward.functions[each.__code__] > 1 for each in passes if each is not None):
                raise Wrong("Backward runs forward more than once. Derive the gradient instead.")
            if self.exercise.launches and not backward.functions[launch.__code__]:
                raise Wrong("Backward must do its work in threads, through launch.")
        return run.outputs, gradients

    def _refuse_borrowing(self, seen: Calls) -> None:
        if self.rules and seen.borrowed:
            raise Wrong(
                f"Your layer runs the library's own {seen.borrowed}. "
                "Subclass refimpl.Layer, as the handout does, and write the arithmetic yourself."
            )

    def _compare(self, case: Case, preface: str = "") -> None:
        outputs, gradients = self._run(case)
        ours = case.layer.forward(*case.inputs)
        right = (*ours.outputs, *ours.backward(*case.grad_outputs))
        if len(outputs) != len(ours.outputs):
            raise Wrong(f"The outputs must be {', '.join(case.layer.outputs)}, as in the handout.")
        slots = case.slots.outputs + case.slots.grad_inputs
        for slot, got, value in zip(slots, (*outputs, *gradients), right, strict=True):
            if value is None:
                continue
            if got is None or got.shape != value.shape:
                found = "is None" if got is None else f"has shape {got.shape}"
                fault = f"{slot.label} {found}, and not shape {value.shape}"
                raise Wrong(f"{self._setting(case)}, {fault}.")
            wrong = ~(np.abs(got - value) <= _ROUGHLY * (1 + np.abs(value).max(initial=0)))
            if wrong.any():
                raise self._explain(case, slot, Picture.of(slot.label, got, value, wrong), preface)

    def _explain(self, case: Case, slot: Slot, picture: Picture, preface: str) -> Wrong:
        count, size = picture.wrong.sum(), picture.wrong.size
        where = f" in {count} of its {size} cells" * (size > 1)
        message = f"{preface}{self._setting(case)}, {slot.label} is wrong{where}."
        if slot.direction == "forward":
            advice = "This is the forward pass, which a gradient check cannot judge."
            if self.exercise.kind == "backward":
                advice = "The forward pass was right as it came, so undo your changes to it."
            return Wrong(message, advice, picture)
        report = self._check(case)
        for each in report.gradients:
            if each.verdict == "fail" and each.index == slot.position:
                return Wrong("\n".join([message, *each.lines()[1:]]), "", picture)
        advice = "Where several slopes are valid, follow the rule at the top of the file."
        return Wrong(message, advice * (report.verdict == "pass"), picture)

    def _setting(self, case: Case) -> str:
        options = [f"{n}={case.layer.options[n]!r}" for n in options_of(self.scope.handout)]
        shapes = [f"{s.label} {a.shape}" for s, a in case.given.items() if s.role == "input"]
        return f"With {', '.join(options + shapes)}"

    def _check(self, case: Case) -> refimpl.Report:
        layer = self.theirs(case.layer)
        return refimpl.check_layer(layer, case.inputs, grad_outputs=case.grad_outputs)

    def _check_gradients(self, case: Case) -> None:
        for each in self._check(case).gradients:
            if each.verdict == "fail":
                label, maps, picture = case.slots.grad_inputs[each.index].label, each.maps, None
                if maps and maps.wrong.any():
                    picture = Picture.of(label, maps.analytic, maps.numeric, maps.wrong)
                message = f"{self._setting(case)}, it is close, but not right.\n"
                raise Wrong(message + "\n".join(each.lines()), "", picture)

    def _ask_for_each_gradient(self, case: Case) -> None:
        run = self.theirs(case.layer).forward(*case.inputs)
        together = run.backward(*case.grad_outputs)
        for i, slot in enumerate(case.slots.grad_inputs):
            flags = [j == i for j in range(len(together))]
            alone: Array = run.backward(*case.grad_outputs, propagate_down=flags)[i]
            if (whole := together[i]) is not None and not np.allclose(alone, whole):
                raise Wrong(
                    f"{slot.label} changes when backward is called again, and asked for it alone.",
                    "Backward must keep no state, and each gradient has its own flag.",
                )

    def _refuse_loops(self, examples: list[Case]) -> None:
        for pair in zip(examples, self.scope.examples(larger=True), strict=True):
            small, large = map(self._count_lines, pair)
            for code in small.own:
                for name in _HIDDEN_LOOPS.intersection(code.co_names):
                    raise Wrong(f"The numbers are right, but np.{name} is a loop in disguise.")
            if line := growing_line(small, large):
                raise Wrong(
                    f"The numbers are right, but a loop is left. Line {line[1]} of "
                    f"{Path(line[0]).name} runs {small.lines[line]} times on a small input, and "
                    f"{large.lines[line]} times on a larger one:\n"
                    f"    {linecache.getline(*line).strip()}"
                )

    def _count_lines(self, case: Case) -> Calls:
        """Of the passes that the handout has a vectorized form for."""
        layer = self.theirs(case.layer)
        run = layer.forward(*case.inputs)
        with recording(lines=True) as seen:
            if self.scope.handout.forward_vectorized:
                layer.forward(*case.inputs)
            run.backward(*case.grad_outputs)
        return seen

    def _conform(self) -> int:
        """The number of cases passed. They are in float64 with float32's tolerance, so that a
        right formula passes however it rounds."""
        count = len(self.scope.examples()[0].inputs)

        def backend(layer: Layer, inputs: Sequence[Array], upstream: Sequence[Array]) -> object:
            given = tuple(inputs[:count])
            tame = all(a is not None and a.size and np.isfinite(a).all() for a in given)
            tame = tame and all(np.isfinite(each).all() for each in upstream)
            if not tame or sum(each.size for each in given) > _MOST_ELEMENTS:
                raise NotImplementedError("beyond the exercise")
            try:
                return self._run(Case(layer, given, tuple(upstream)))
            except NotImplementedError as error:  # the student may not refuse a case
                raise RuntimeError("left blank") from error

        report = refimpl.conform(backend, [self.scope.reference], "float64", precision="float32")
        for failure in report.failures:
            case = replace(failure.case, outputs=(), grad_inputs=())
            preface = "It is right on the examples, but the conformance kit found a case.\n"
            preface += "".join(f"{line}\n" for line in _values(case))
            self._compare(case, preface)
            for each in failure.comparisons:
                if each.wrong.any() and (slot := case.slots.find(each.name)):
                    picture = Picture.of(slot.label, each.got, each.target.value, each.wrong)
                    raise self._explain(case, slot, picture, preface)
            raise Wrong(failure.message)
        if not report.passed:
            raise Wrong(report.summary)
        return sum(each.status == "pass" for each in report.outcomes)


def _values(case: Case) -> list[str]:
    """The arrays that are small enough to try on paper."""
    return [
        f"    {slot.label} = {np.round(array.astype(float), 4).tolist()}"
        for slot, array in case.given.items()
        if array.size <= 12
    ]
