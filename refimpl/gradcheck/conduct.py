"""What autograd will do to a function, and what a function must not do to memory.

These trials come before finite differences, and need none. Each changes one thing that must not
matter, in the caller's own dtype, and compares the results with those of a plain run.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from refimpl.core import Array
from refimpl.diagnosis import Diagnosis, Note, Topic, conduct
from refimpl.frameworks import Program
from refimpl.frameworks.memory import Layout, Memory, dense_layouts
from refimpl.frameworks.program import Seen

from .clock import Clock
from .passes import in_parts
from .precision import bits_of, bits_seen, gaps_between, largest, strays
from .upstreams import arrangements, draw_upstream

Layouts = Sequence[Layout | None]

_GROSS = 0.03  # of a result's largest value. Another layout may take a path that rounds otherwise


class Fault(NamedTuple):
    places: Sequence[int]  # the inputs whose gradients it spoils
    reason: str
    diagnosis: Diagnosis


class Trials:
    def __init__(self, program: Program, seed: int, clock: Clock) -> None:
        self._program, self._seed, self._watch = program, seed, clock.time(program.watch)
        self._dense = dense_layouts(program.inputs)
        self._notes: dict[str, Note] = {}  # one for each matter
        self._allocations = True  # whether the function bears with our watching those
        self._noisy = self._strays = False  # once known to be so, that explains no more

    @property
    def notes(self) -> list[Note]:
        return list(self._notes.values())

    def runs(self) -> bool:
        for self._allocations in (True, False):
            try:
                self.run()
            except Exception as error:
                what = "what it allocates" if self._allocations else "what it does to memory"
                self._notes["watched"] = Topic.UNWATCHED.note(what, conduct.brief(error))
            else:
                return True
        return False

    def run(
        self,
        memory: Memory | None = None,
        layouts: Layouts | None = None,
        arranged: Layouts = (),
        packed: bool = False,
        nudge: float = 0,
    ) -> Seen:
        """With `packed`, the upstream gradients have values that fit `arranged`, in C order."""
        watched, rng = memory or Memory(), np.random.default_rng([self._seed, 1])
        watched.allocations = self._allocations
        inputs = [_nudged(each, nudge, rng) for each in self._program.inputs]

        def upstream(outputs: Sequence[Array]) -> list[Any]:
            drawn = draw_upstream(outputs, np.random.default_rng(self._seed))
            if arranged:
                if not packed:
                    return watched.place(drawn, arranged)
                drawn = [each.array.copy("C") for each in Memory().place(drawn, arranged)]
            drawn = [_nudged(each, nudge, rng) for each in drawn]
            return watched.place(drawn, dense_layouts(drawn))

        seen: Seen = self._watch(
            watched, lambda: watched.place(inputs, layouts or self._dense), upstream
        )
        return seen

    def faults(self, with_layouts: bool = True) -> Iterator[Fault]:
        """One that does not come back was no fault of that trial's, but a matter of chance."""
        if not self.runs():
            return  # if it is not our watching that it minds, it raises again in the check
        for count, fault in enumerate(self._faults(with_layouts)):
            if not count and fault not in copy.copy(self)._faults(with_layouts):
                fault = Fault(fault.places, *conduct.ERRATIC)
            yield fault

    def _faults(self, with_layouts: bool) -> Iterator[Fault]:
        """In the order in which one would explain the next."""
        self._noisy = self._strays = False
        self._plain = plain = self.run()
        self._places = [i for i, each in enumerate(plain.gradients) if each is not None]
        inputs = list(map(in_parts, self._program.inputs))
        self._bits = min(bits_of(inputs), bits_seen(plain.gradients))
        second = self.run()
        if not self._places or any(self._apart(plain.outputs, second.outputs)):
            return  # the check says why it can tell nothing
        if erratic := self._spoiled(second.gradients):
            yield Fault(erratic, *conduct.ERRATIC)
            self._noisy = True
        for fault in self._in_memory():
            yield fault
            self._strays = True
        for each in plain.overwrites:
            name = "" if each.place is None else self._program.names[each.place]
            if each.what == "constant":  # such as running statistics
                self._notes[name] = Topic.CHANGED.note(name)
            else:
                places = [each.place] if each.place in self._places else self._places[:1]
                yield Fault(places, *conduct.overwrites(each.direction, each.what, name))
        if isinstance(plain.again, Exception):
            refusal = conduct.brief(plain.again)
            self._notes["again"] = Topic.REFUSED.note("a second backward", refusal)
        elif plain.again is not None and (stale := self._spoiled(plain.again)):
            yield Fault(stale, *conduct.STALE)
        if with_layouts:
            yield from self._as_passed()
            yield from self._other_upstreams()

    def _in_memory(self) -> Iterator[Fault]:
        spilled = self._plain.spilled
        for memory, fault in (
            (Memory(unwritten=np.nan), conduct.unwritten),
            (Memory(outside=np.nan), conduct.reads_outside),
            (Memory(outside=3e4), conduct.reads_outside),  # a maximum may skip NaN
        ):
            try:
                seen = self.run(memory)
            except Exception as error:  # it ran before, so it has met those cells
                yield Fault(self._places, *fault("forward or backward", conduct.brief(error)))
                return
            spilled |= seen.spilled
            if any(self._apart(self._plain.outputs, seen.outputs)):
                yield Fault(self._places, *fault("forward"))
            elif places := self._spoiled(seen.gradients):
                yield Fault(places, *fault("backward"))
        if spilled:
            yield Fault(self._places, *conduct.WRITES_OUTSIDE)

    def _as_passed(self) -> Iterator[Fault]:
        """With the caller's own strides, and then with what the caller's arrays share."""
        own = [a or b for a, b in zip(self._program.layouts, self._dense, strict=True)]
        alone = [each and each.alone() for each in own]
        if self._plain.changes_inputs:  # then cells that are one in memory rightly change together
            alone = [
                b if a and 0 in a.strides else a for a, b in zip(alone, self._dense, strict=True)
            ]
        if alone != self._dense:
            fault = self._compare("the inputs' own strides", conduct.strided_inputs, layouts=alone)
            yield from fault
            if fault:
                return
        shared = [each.memory for each in own if each and each.memory]
        if len(set(shared)) < len(shared) and not self._plain.changes_inputs:
            yield from self._compare("inputs that share memory", conduct.aliased, layouts=own)

    def _other_upstreams(self) -> Iterator[Fault]:
        shapes = [each.shape for each in self._plain.outputs]
        for what, layouts in arrangements(shapes, broadcast=not self._plain.changes_upstream):
            if fault := self._compare(what, conduct.strided_upstream(what), arranged=layouts):
                yield from fault
                return

    def _compare(self, what: str, word: Any, **change: Any) -> list[Fault]:
        """The results under a change of layout, against those of the same values in a plain one."""
        same = {"arranged": change["arranged"], "packed": True} if "arranged" in change else {}
        try:
            plain = self.run(**same) if same else self._plain
            seen = self.run(Memory(outside=0 if self._strays else np.nan), **change)
        except Exception as error:
            kind = "upstream" if same else what  # one note for all the upstream gradients
            self._notes.setdefault(kind, Topic.REFUSED_LAYOUT.note(what, conduct.brief(error)))
            return []
        owners = [each and each.identity for each in change.get("layouts") or self._dense]

        def results(seen: Seen) -> list[Array]:
            return [*_summed(seen.gradients, owners), *seen.outputs]

        expected, count = results(plain), len(owners)
        gaps = list(map(_gap, expected, results(seen)))
        limits = [max(_GROSS, 16 * 2.0**-self._bits) * largest(each) for each in expected]
        for nudge in (2, -3, 5) if np.greater(gaps, limits).any() else ():
            # A tie may be broken another way, or all that a result holds may be rounding.
            noise = map(_gap, expected, results(self.run(**same, nudge=nudge * 2.0**-self._bits)))
            limits = [
                max(a, 4 * b) if b < np.inf else a for a, b in zip(limits, noise, strict=True)
            ]
        wrong = np.flatnonzero(np.greater(gaps, limits)).tolist()
        if not (wrong or (seen.spilled and not self._strays)):
            return []
        places = [i for i in wrong if i < count] or self._places
        return [Fault(places, *word("forward" if wrong and wrong[-1] >= count else "backward"))]

    def _apart(self, first: Sequence[Array], second: Sequence[Array]) -> list[bool]:
        first, second = list(map(_real, first)), list(map(_real, second))
        if self._noisy:
            return [gap == np.inf for gap in map(_gap, first, second)]
        return strays(first, second, self._bits)

    def _spoiled(self, gradients: Sequence[Array]) -> list[int]:
        return np.flatnonzero(self._apart(self._plain.gradients, gradients)).tolist()


def _nudged(array: Any, share: float, rng: np.random.Generator) -> Any:
    if not (share and isinstance(array, np.ndarray) and array.dtype.kind not in "biu"):
        return array
    return np.array(array * (1 + share * rng.uniform(-1, 1, array.shape)), array.dtype)


def _real(array: Array | None) -> Array:
    return np.zeros(0) if array is None else np.asarray(in_parts(array), float)


def _gap(a: Array, b: Array) -> float:
    return float(gaps_between(a, b).max(initial=0))


def _summed(gradients: Sequence[Array], owners: Sequence[Any]) -> list[Array]:
    """An array that is passed twice has one gradient, which is counted at its first place."""
    sums: dict[Any, Array] = {}
    for i, (gradient, owner) in enumerate(zip(gradients, owners, strict=True)):
        if gradient is not None:
            first = owners.index(owner) if owner else i
            sums[first] = sums.get(first, 0) + _real(gradient)
    return [sums.get(i, np.zeros(0)) for i in range(len(owners))]
