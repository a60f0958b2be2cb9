"""From the many cases that fail to the few failures worth reading."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from refimpl.core import Case, Convention
from refimpl.core.arrays.strides import strides_of
from refimpl.diagnosis import Diagnosis

from ..cases import dtype_of, elements
from ..drawing.recipes import Trial
from ..dtypes import widened
from ..judging.examiner import Examiner
from ..judging.verdict import Judgement
from ..reports.results import Failure
from .causes import MOST_TO_CHECK, diagnose
from .shrinker import shrink, unusual_options

_MOST_OF_A_KIND = 3
_LEGIBLE = (400, MOST_TO_CHECK)  # input elements of the cases to diagnose
_LONG, _LARGE = 9, 32  # an axis or an array that shrinking left this big must matter
_MOST_SHOWN = 16  # elements of an array in a message

Failed = tuple[Trial, Judgement]


def shrunk_failures(examiner: Examiner, failed: list[Failed]) -> Iterator[Failure]:
    """One shrunk failure for each way in which the cases of one layer and dtype fail."""
    kinds: dict[object, list[Failed]] = defaultdict(list)
    for trial, verdict in _fewest_conventions(examiner, failed):
        kinds[verdict.conventions or verdict.symptom].append((trial, verdict))
    for rest in kinds.values():
        found: dict[_Needs, tuple[Trial, Judgement, list[Failed]]] = {}
        for turn in range(_MOST_OF_A_KIND):
            start = min(rest, key=lambda each: (not elements(each[0].case), elements(each[0].case)))
            trial, verdict = shrink(examiner, *start)
            needs = _Needs.of(trial)
            # A case that lacks what the shrunk one needs may be failing for a second reason.
            last = turn + 1 == _MOST_OF_A_KIND or bool(verdict.conventions) or needs in found
            alike = [each for each in rest if last or each is start or needs.met_by(each[0])]
            found.setdefault(needs, (trial, verdict, []))[2].extend(alike)
            if not (rest := [each for each in rest if not any(each is a for a in alike)]):
                break
        for needs, (trial, verdict, alike) in found.items():
            diagnosis = _diagnose(examiner, alike, needs.values)
            failure = failure_of(trial.name, verdict, diagnosis, needs.words())
            yield replace(failure, count=len(alike))


def failure_of(name: str, verdict: Judgement, diagnosis: Diagnosis, needs: str = "") -> Failure:
    case, matches = verdict.case, verdict.conventions
    lines = [f"{case.layer!r} in {dtype_of(case)}", *verdict.lines]
    for each in matches:
        precedent = f", as {each.precedent}" * bool(each.precedent)
        lines.append(f"matches {each}{precedent}: {each.meaning}.")
    if matches:
        lines.append("That is a convention, and no error of arithmetic. It fails until declared.")
    if diagnosis.evidence:
        lines.append(str(diagnosis))
    if needs:
        lines.append(f"shrinking could not do without {needs}")
    message = "\n".join([*lines, *_arrays(case)])
    return Failure(case, message, matches, name, diagnosis.cause, 1, verdict.comparisons)


def _arrays(case: Case) -> Iterator[str]:
    for slot, array in list(case.given.items())[:10]:
        strides = "" if array.flags.c_contiguous else f" with strides {strides_of(array)}"
        line = f"{slot.label} {array.shape}{strides}"
        if 0 < array.size <= _MOST_SHOWN:
            line += f" = [{', '.join(f'{each:.7g}' for each in widened(array).ravel())}]"
        yield line


def _fewest_conventions(examiner: Examiner, failed: list[Failed]) -> list[Failed]:
    """Relabel the cases with as few conventions as explain them all. A backend that leaves NaN to
    chance matches nan='skip' on some cases, but what it must declare is nan='any'."""
    labelled = [verdict for _, verdict in failed if verdict.conventions]
    if not labelled:
        return failed
    used = {each for verdict in labelled for each in verdict.conventions}
    kept = [each for each in labelled[0].case.layer.conventions if each in used]

    def explained(verdict: Judgement, by: list[Convention]) -> bool:
        return set(verdict.conventions) <= set(by) or not examiner.judge(verdict.case, by).failed

    for convention in list(kept):
        others = [each for each in kept if each != convention]
        if others and all(explained(verdict, others) for verdict in labelled):
            kept = others
    # Only a case that shows one of those by itself makes a good example of it.
    alone = {v.conventions[0] for v in labelled if len(v.conventions) == 1} & set(kept)
    return [
        (trial, verdict)
        for trial, verdict in failed
        if not verdict.conventions
        or verdict.conventions in [(each,) for each in alone]
        or set(verdict.conventions) & (set(kept) - alone)
    ]


def _diagnose(examiner: Examiner, alike: list[Failed], values: str) -> Diagnosis:
    """On cases as they were drawn. In a shrunk one, any number is a multiple of any other."""

    def richness(each: Failed) -> tuple[bool, int]:
        wrong = each[1].first_wrong
        return each[0].recipe.values == values, int(wrong.wrong.sum()) if wrong else 0

    least = min(elements(trial.case) for trial, _ in alike)
    found = Diagnosis()
    for most in dict.fromkeys(max(each, least) for each in _LEGIBLE):
        trial, verdict = max((e for e in alike if elements(e[0].case) <= most), key=richness)
        diagnosis = diagnose(verdict, examiner)
        if diagnosis.evidence:
            diagnosis = Diagnosis(diagnosis.cause, f"{diagnosis.evidence} (Seen on {trial.name}.)")
        if diagnosis.cause:
            return diagnosis
        found = found if found.evidence else diagnosis
    return found


@dataclass(frozen=True)
class _Needs:
    """What is left of a case after shrinking, and so seems to matter."""

    options: tuple[str, ...]
    values: str
    upstream: str
    layout: str
    size: str

    @classmethod
    def of(cls, trial: Trial) -> "_Needs":
        recipe = trial.recipe
        arrays = [each for each in trial.case.inputs if each is not None]
        is_long = any(n >= _LONG for each in arrays for n in each.shape)
        is_large = any(each.size >= _LARGE for each in arrays)
        size = "a long axis" if is_long else "this many elements" * is_large
        values = recipe.values.replace("rising", "plain")
        options = tuple(unusual_options(recipe))
        return cls(options, values, recipe.upstream, recipe.layout, size)

    def met_by(self, trial: Trial) -> bool:
        other = _Needs.of(trial)
        return (
            set(self.options) <= set(other.options)
            and (self.values == "plain" or other.values != "plain")
            and (self.layout == "contiguous" or other.layout != "contiguous")
            and bool(other.size) >= bool(self.size)
        )

    def words(self) -> str:
        words = [f"this {name}" for name in self.options]
        words += [f"the '{self.values}' values"] * (self.values != "plain")
        words += [f"a {self.upstream} upstream gradient"] * (self.upstream != "signed")
        words += [f"the {self.layout} layout"] * (self.layout != "contiguous")
        return ", ".join(words + [self.size] * bool(self.size))
