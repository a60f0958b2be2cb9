"""Which combinations of a layer's options to test, when there are too many to test them all."""

import math
from collections.abc import Iterator
from itertools import combinations, islice, product

import numpy as np

from refimpl.core import Array, Layer, OptionError
from refimpl.core.definition.options import options_of

_FEW = 72  # up to this many combinations, all are tested
_POOL = 600
_MOST_SUBSETS = 256

Row = tuple[int, ...]  # for each option, the place of its value among the candidates


class Combinations:
    def __init__(self, cls: type[Layer], rng: np.random.Generator) -> None:
        self.cls, self.rng = cls, rng
        self.values = {name: each.candidates for name, each in options_of(cls).items()}
        self.counts = [len(values) for values in self.values.values()]

    def covering(self) -> list[dict[str, object]]:
        """All the combinations if they are few. Or else every pair of values, and every subset of
        the options moved from the example's values together."""
        if math.prod(self.counts) <= _FEW:
            rows = list(filter(self._legal, product(*map(range, self.counts))))
        else:
            rows = list(self._subsets())
            rows += self._missing_pairs(rows)
        return [self._options(row) for row in rows]

    def near_example(self, share: float) -> dict[str, object]:
        """Options of which about this share differ from the example's."""
        moved = (self.rng.random(len(self.counts)) < share for _ in range(50))
        rows = (self._moved(each) for each in moved)
        return self._options(next(filter(self._legal, rows), (0,) * len(self.counts)))

    def _moved(self, moved: Array) -> Row:
        return tuple(
            int(self.rng.integers(1, count)) if move and count > 1 else 0
            for move, count in zip(moved, self.counts, strict=True)
        )

    def _subsets(self) -> Iterator[Row]:
        """A fault of two options may hide when a third moves, so small subsets get the most."""
        for moved in islice(product((False, True), repeat=len(self.counts)), _MOST_SUBSETS):
            if sum(moved) <= 2:
                counts = zip(moved, self.counts, strict=True)
                places = [range(1, n) if move else [0] for move, n in counts]
                yield from filter(self._legal, product(*places))
                continue
            draws = max(128 >> len(self.counts), 3 if sum(moved) == 3 else 1)
            attempts = (self._moved(moved) for _ in range(10 * draws))
            yield from islice(filter(self._legal, attempts), draws)

    def _missing_pairs(self, rows: list[Row]) -> list[Row]:
        def pairs(row: Row) -> set[object]:
            return set(combinations(enumerate(row), 2))

        covered = set().union(*map(pairs, rows))
        drawn = map(tuple, self.rng.integers(self.counts, size=(_POOL, len(self.counts))).tolist())
        pool = {row: pairs(row) - covered for row in drawn}
        pool = {row: new for row, new in pool.items() if new and self._legal(row)}
        added = []
        while pool:
            added.append(max(pool, key=lambda row: len(pool[row])))
            taken = pool[added[-1]]
            pool = {row: new - taken for row, new in pool.items() if new - taken}
        return added

    def _options(self, row: Row) -> dict[str, object]:
        return {name: values[i] for (name, values), i in zip(self.values.items(), row, strict=True)}

    def _legal(self, row: Row) -> bool:
        try:
            self.cls(**self._options(row))
        except OptionError:
            return False
        return True
