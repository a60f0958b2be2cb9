"""How many bits a function really computes with, and how much rounding noise is in its results.

The dtype does not tell: a kernel may take float64, work in bfloat16, and return float32.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from refimpl.core import Array

Map = Callable[[Array], Array]

FORMATS = {52: "float64", 23: "float32", 10: "float16", 7: "bfloat16"}  # by mantissa bits
_LEVELS = (44, 36, 22, 16, 9, 7)  # what rounding or cancellation inside a function may leave
_RAYS = 4


def describe(bits: int) -> str:
    return FORMATS.get(bits, f"about {bits} bits")


def bits_of(values: Sequence[object]) -> int:
    """The bits of the coarsest dtype among these arrays."""
    names = {value.dtype.name for value in values if isinstance(value, np.ndarray)}
    return min((bits for bits, name in FORMATS.items() if name in names), default=52)


def bits_seen(results: Sequence[Array | None]) -> int:
    """The bits of the coarsest of these results, by its dtype or by the numbers that it holds."""
    real = [np.real(each) for each in results if each is not None]
    return min([bits_of(real), *(_bits_written(each.astype(float)) for each in real)])


def largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def gaps_between(a: Array, b: Array) -> Array:
    """0 where both are NaN or the same infinity, and infinite where just one is not finite."""
    if a.shape != b.shape:
        return np.array([np.inf])
    gaps = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, gaps)


def strays(first: Sequence[Array], second: Sequence[Array], bits: int) -> list[bool]:
    """For each result of two equal calls: whether it differs by more than the order of its sums.

    The limit follows from the precision alone. Noise that was measured would excuse itself.
    """
    terms = 2 * np.sqrt(sum(each.size for each in first))
    share = 2.0 ** -min(bits, 23) * (32 if bits <= 10 else max(8 if bits > 23 else 128, terms))
    share = min(share, 0.15)
    # Where terms cancel exactly, all that is left is their rounding.
    nothing = min(max([share * largest(each) for each in first] + [64 * 2.0**-bits]), 0.02)
    found = []
    for a, b in zip(first, second, strict=True):
        size, gap = max(largest(a), largest(b)), gaps_between(a, b).max(initial=0)
        found.append(bool(gap > share * size and (size > nothing or gap == np.inf)))
    return found


def typical(values: Array) -> float:
    """The median size of the values that are finite and not zero, or 0 if there are none."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(sizes)) if sizes.size else 0.0


def typical_by_part(values: Array, parts: Sequence[slice]) -> Array:
    """For each element, what is typical of its own array."""
    result = np.zeros(values.shape)
    for part in parts:
        result[part] = typical(values[part])
    return result


@dataclass(frozen=True)
class Point:
    """A flat vector, with the scales on which each element may be moved."""

    values: Array
    parts: Sequence[slice]
    own: Array  # its own size, or for a zero that of its array, up to 1. 0 if it is not finite.
    common: Array  # at least the size that is typical of its array

    @classmethod
    def at(cls, values: Array, parts: Sequence[slice]) -> "Point":
        usual = typical_by_part(values, parts)
        usual[usual == 0] = 1
        own = np.where(np.isfinite(values), np.abs(values), 0)
        own[values == 0] = np.minimum(usual, 1)[values == 0]  # think of the zeros in a mask of -1e9
        return cls(values, parts, own, np.where(own > 0, np.maximum(own, usual), 0))

    def mask(self, chosen: Sequence[int]) -> Array:
        """Of the elements of these parts."""
        sizes = [part.stop - part.start for part in self.parts]
        return np.repeat([k in chosen for k in range(len(sizes))], sizes)

    def near(self, reach: float, rng: np.random.Generator) -> Array:
        """A random point with full mantissas, each element within `reach` of its own size."""
        return self.values + reach * self.own * rng.uniform(-1, 1, self.values.shape)


@dataclass(frozen=True)
class Meter:
    """Measures the rounding of f, whose result is a flat vector with these parts."""

    f: Map
    parts: Sequence[slice]
    rng: np.random.Generator

    def noise(self, point: Point, y: Array, bits: int) -> Array:
        """The standard deviation of the rounding error in each cell of y = f(point).

        Moving the inputs by about an ulp rolls every rounding inside f anew. Two points on one ray
        are compared, not one with the start, so that a kink there does not pass for noise.
        """
        # A cell that does not respond still has its own last bit, and may be what is left of a
        # difference between values of typical size.
        sigma = 0.3 * 2.0**-bits * (np.abs(y) + typical_by_part(y, self.parts)) + _tiniest(bits)
        ulps = np.where(point.own > 0, np.ldexp(1.0, np.frexp(point.own)[1] - 1 - bits), 0)
        for _ in range(_RAYS):
            ray = ulps * self.rng.choice((-2, -1, 1, 2), ulps.shape)
            change = self.f(point.values + 2 * ray) - self.f(point.values + ray)
            sigma = np.hypot(sigma, np.where(np.isfinite(change), change, 0) / np.sqrt(3 * _RAYS))
        return sigma

    def find_bits(self, point: Point, at_most: int, tolerated: float = 1) -> int:
        """The precision of f, by the coarsest of three kinds of evidence.

        Above half precision, the caller copes with noise of `tolerated` times what it expects.
        """
        points = [point.near(2**-5, self.rng) for _ in range(3)]
        results = np.stack([self.f(each) for each in points])
        start, y = Point.at(points[0], point.parts), results[0]
        sigma = self.noise(start, y, at_most)
        # Only cells that move are evidence. One that holds a constant, or nothing but rounding
        # error, has few bits in any format.
        moving = np.diff(np.sort(results, axis=0), axis=0).min(axis=0) > 100 * sigma
        seen = results[:, moving]
        if seen.size:
            evidence = [_bits_written(results[:, part][:, moving[part]]) for part in self.parts]
            for part in point.parts:
                evidence.append(_bits_read(lambda x: self.f(x)[moving], points, seen, part))
            if min(evidence) < at_most:
                at_most = min(evidence)
                sigma = self.noise(start, y, at_most)

        # Rounding in the middle of f shows in neither, but it makes f a staircase.
        bits = at_most
        while bits > _LEVELS[-1]:
            step = self._step(start, y, sigma * (tolerated if bits > 10 else 1), bits)
            if step is None:
                break
            cell, height = step
            # Scaled down from a large move, since a small one misleads if it crosses a step.
            response = self.noise(start, y, _LEVELS[-1])[cell] * 2.0 ** _LEVELS[-1]
            if height > 4 * response * 2.0 ** -_LEVELS[-1]:
                break  # too high for rounding: f really jumps there
            fitting = (n for n in _LEVELS if n < bits and height < response * 2.0**-n)
            bits = next(fitting, _LEVELS[-1])
            sigma = self.noise(start, y, bits)
        return bits

    def _step(self, start: Point, y: Array, sigma: Array, bits: int) -> tuple[int, float] | None:
        """A cell in which f jumps by more than its noise, and the height of the jump.

        Halve a segment again and again, keeping the half that is less straight. The bend of a curve
        or a kink shrinks with the segment, and that of a step does not.
        """

        def bend(left: Array, middle: Array, right: Array) -> Array:
            excess = np.abs(left - 2 * middle + right) / sigma
            return np.where(np.isfinite(excess), excess, 0)

        direction = start.near(2**-5, self.rng) - start.values
        offset, length = 0.0, 1.0
        ends = [y, self.f(start.values + direction / 2), self.f(start.values + direction)]
        step = None
        while length > 2.0 ** (5 - bits):
            quarters = (offset + (2 * k + 1) * length / 4 for k in (0, 1))
            left, right = (self.f(start.values + t * direction) for t in quarters)
            halves = [ends[0], left, ends[1]], [ends[1], right, ends[2]]
            bends = [bend(*half) for half in halves]
            k = int(bends[1].max() > bends[0].max())
            ends, offset, length = halves[k], offset + k * length / 2, length / 2
            cell = int(bends[k].argmax())
            if bends[k][cell] < 20:
                return None
            step = cell, bends[k][cell] * sigma[cell]
        return step


def _tiniest(bits: int) -> float:
    """The spacing of a format's subnormal numbers, or near enough."""
    return 2.0**-25 if bits == 10 else 2.0**-149 if bits <= 23 else 2.0**-1022


def _chop(values: Array, bits: int) -> Array:
    """`values` with all but the leading `bits` of each mantissa cleared."""
    return (values.view(np.int64) & -(1 << (52 - bits))).view(np.float64)


def _bits_written(results: Array) -> int:
    """The fewest bits that hold all these numbers."""
    numbers = results[results != np.round(results)]  # whole numbers are short in any format
    fits = (bits for bits in FORMATS if numbers.size and (_chop(numbers, bits) == numbers).all())
    return min(fits, default=52)


def _bits_read(f: Map, points: list[Array], results: Array, part: slice) -> int:
    """The fewest leading bits of one input that settle the results, if it matters at all."""

    def unchanged(k: int, values: Array) -> bool:
        moved = points[k].copy()
        moved[part] = values
        return np.array_equal(f(moved), results[k], equal_nan=True)

    bits = 52
    for coarser in (23, 10, 7):
        # Keep the next bit too, and set a later one: any rule then rounds the same way.
        kept = (_chop(x[part], coarser + 1) * (1 + 2.0 ** -(coarser + 4)) for x in points)
        if not all(unchanged(k, values) for k, values in enumerate(kept)):
            break
        bits = coarser
    return 52 if bits == 52 or any(unchanged(0, x[part]) for x in points[1:]) else bits
