"""The verdict on the results in one case, whoever computed them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from refimpl.core import Array, Case, Convention

from .comparison import Comparison
from .conventions import conventions_of
from .recipes import dtype_of, kinds_of
from .truth import Targets, Truth, has_backward

Status = Literal["pass", "fail", "inconclusive", "unsupported", "not run", "unreadable"]


@dataclass(frozen=True, eq=False)
class Verdict:
    case: Case  # with the backend's results, as far as there are any
    status: Status
    lines: tuple[str, ...] = ()  # what is wrong, or why nothing was judged
    symptom: str = ""  # tells one kind of failure from another: "grad_input.1", "raised KeyError"
    conventions: tuple[Convention, ...] = ()  # which, once declared, would make it pass
    refutes: tuple[Convention, ...] = ()  # which bear on this case, and do not explain it
    comparisons: tuple[Comparison, ...] = ()
    unchecked: tuple[str, ...] = ()  # the results that the backend left out

    @property
    def failed(self) -> bool:
        return self.status == "fail"

    @property
    def share(self) -> float:
        """The most of its tolerance that any cell used."""
        return max((each.share for each in self.comparisons), default=0.0)

    @property
    def kind(self) -> tuple[str, tuple[Convention, ...]]:
        return self.symptom, self.conventions

    @property
    def first_wrong(self) -> Comparison | None:
        return next((each for each in self.comparisons if each.wrong.any()), None)


def judge(case: Case, precision: str, declared: Sequence[Convention] = ()) -> Verdict:
    """Judge the outputs and gradients that `case` holds. Any of them may be None."""
    truth = Truth(case if case.grad_inputs else replace(case, grad_outputs=()), precision)
    results = {
        f"{group}.{i}": array
        for group, arrays in (("output", case.outputs), ("grad_input", case.grad_inputs))
        for i, array in enumerate(arrays)
        if array is not None and f"{group}.{i}" in truth.own
    }
    unchecked = tuple(name for name in result_names(case) if name not in results)
    for name, array in results.items():
        shape = truth.own[name].value.shape
        if (shape, array.shape) == ((), (1,)):  # how many languages hold a lone number
            results[name] = array.reshape(())
        elif array.shape != shape:
            line = f"{title(case, name)} must have shape {shape}, but has shape {array.shape}"
            return Verdict(case, "fail", (line,), f"shape of {name}")

    def compare(targets: Targets) -> list[Comparison]:
        return [Comparison.of(n, title(case, n), a, targets[n]) for n, a in results.items()]

    best = compare(truth.own)
    for chosen in _combinations(declared):
        if _errors(best):
            best = min(best, compare(truth.under(chosen)), key=_errors)
    verdict = Verdict(case, "pass", comparisons=tuple(best), unchecked=unchecked)

    if wrong := verdict.first_wrong:
        known = [c for c in conventions_of(type(case.layer)) if c.suggested or c in declared]
        relevant = tuple(each for each in known if _differ(truth.under([each]), truth.own))
        candidates = _candidates([c for c in known if c in (*relevant, *declared)], declared)
        match = next((each for each in candidates if not _errors(compare(truth.under(each)))), ())
        lines = tuple(line for each in best if each.wrong.any() for line in each.lines())
        new = tuple(each for each in match if each not in declared)
        verdict = replace(verdict, status="fail", lines=lines, symptom=wrong.name)
        return replace(verdict, conventions=new, refutes=() if new else relevant)
    for name, array in results.items():
        if complaint := _wrong_dtype(case, truth, name, array):
            return replace(verdict, status="fail", lines=(complaint,), symptom="dtype")
    lucky = [each for each in best if each.lucky]
    if not any(each.sharp for each in best):
        lucky = lucky or [each for each in best if each.blunt]
    if lucky:
        line = f"{lucky[0].title}: so much may be lost to rounding that agreement proves nothing"
        return replace(verdict, status="inconclusive", lines=(line,))
    return verdict


def result_names(case: Case) -> list[str]:
    """All that a whole backend gives for this case."""
    names = [f"output.{i}" for i in range(len(case.layer.outputs))]
    kinds = kinds_of(case) if has_backward(case) else []
    return names + [f"grad_input.{i}" for i, kind in enumerate(kinds) if kind == "float"]


def title(case: Case, name: str) -> str:
    """A name in a case file, in words."""
    group, _, place = name.partition(".")
    if group == "output":
        return f"output {case.layer.outputs[int(place)]}"
    return f"gradient of {case.slots.inputs[int(place)].label}"


def _errors(comparisons: list[Comparison]) -> int:
    return sum(int(each.wrong.sum()) for each in comparisons)


def _wrong_dtype(case: Case, truth: Truth, name: str, array: Array) -> str:
    group, _, place = name.partition(".")
    if group == "output" and case.layer.outputs[int(place)] in truth.plan.integers:
        fits, expected = array.dtype.kind in "iu", "an integer dtype, since it holds indices"
    else:
        fits, expected = array.dtype.name == dtype_of(case), f"the inputs' dtype, {dtype_of(case)}"
    return "" if fits else f"{title(case, name)} must have {expected}, but has {array.dtype}"


def _combinations(conventions: Sequence[Convention]) -> Iterator[tuple[Convention, ...]]:
    """Every way to follow some of these at once."""
    names = dict.fromkeys(each.name for each in conventions)
    choices = [[None, *(each for each in conventions if each.name == name)] for name in names]
    for chosen in product(*choices):
        if any(chosen):
            yield tuple(each for each in chosen if each)


def _candidates(
    known: list[Convention], declared: Sequence[Convention]
) -> list[tuple[Convention, ...]]:
    """The combinations that might explain a failure, those with the fewest new ones first."""
    new = {
        each: [known.index(c) for c in each if c not in declared] for each in _combinations(known)
    }
    return sorted(filter(new.get, new), key=lambda each: (len(new[each]), new[each]))


def _differ(these: Targets, those: Targets) -> bool:
    return any(
        each.waived.any() or not np.allclose(each.value, those[name].value, 1e-9, 0, True)
        for name, each in these.items()
    )
