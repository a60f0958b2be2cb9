"""Drawing a layer's other inputs to suit an array that a visitor has brought.

Every size in `draw_inputs` comes from `Draw.integer`, so each call of it is a dial. Turning a dial
by one shows which axis it moves and how far, and it is then set to give the length that is wanted.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from refimpl import Draw, Layer
from refimpl.core import Array, LimitError, Shape
from refimpl.core.definition.functions import arguments

from .. import limits

_MOST_DIALS = 24


class _Dials(Draw):
    def __init__(
        self, seed: int, picture: Array | None, limit: int, settings: Mapping[int, int]
    ) -> None:
        super().__init__(seed, picture, limit)
        self._settings = settings
        self.dials: list[tuple[int, int]] = []  # the value of each, and its least

    def integer(self, example: int, least: int, most: int) -> int:
        self.dials.append((self._settings.get(len(self.dials), example), least))
        return self.dials[-1][0]


@dataclass(frozen=True)
class _Attempt:
    settings: Mapping[int, int]
    dials: list[tuple[int, int]]
    inputs: list[Array | None]

    def shape(self, position: int) -> Shape:
        array = self.inputs[position] if position < len(self.inputs) else None
        return () if array is None else tuple(array.shape)


def fit_inputs(
    layer: Layer, wanted: Mapping[int, Shape], seed: int, picture: Array | None
) -> list[Array | None]:
    """Inputs whose shapes are as near to `wanted`, by position, as the dials allow."""

    def attempt(settings: Mapping[int, int]) -> _Attempt:
        draw = _Dials(seed, picture, limits.ELEMENTS, settings)
        method = type(layer).draw_inputs
        inputs = method(**arguments(method, {"self": layer, "draw": draw}))
        return _Attempt(settings, draw.dials, list(inputs))

    def turned(start: _Attempt, dial: int, by: int) -> _Attempt:
        value, least = start.dials[dial]
        try:
            return attempt({**start.settings, dial: max(value + by, least)})
        except LimitError:
            raise
        except Exception:  # past the end of a choice, or of what the layer's author meant
            return start

    def gaps(each: _Attempt) -> list[int]:
        """The counts of axes come first, since the lengths mean nothing until those are right."""
        counts = [max(len(shape) - len(each.shape(i)), 0) for i, shape in wanted.items()]
        return counts + [
            want - have
            for i, shape in wanted.items()
            for want, have in zip(_last(shape), _last(each.shape(i)), strict=True)
        ]

    best = attempt({})
    for k in range(len(gaps(best))):
        for dial in range(_MOST_DIALS):
            before = gaps(best)
            if before[k] == 0 or dial >= len(best.dials):
                break
            slope = before[k] - gaps(turned(best, dial, 1))[k]
            other = turned(best, dial, before[k] // slope) if slope else best
            if gaps(other)[:k] == before[:k] and abs(gaps(other)[k]) < abs(before[k]):
                best = other
    return best.inputs


def _last(shape: Shape) -> Shape:
    """The lengths from the last axis back, with ones for the axes that it lacks."""
    return (*shape[::-1], *[1] * limits.MOST_AXES)[: limits.MOST_AXES]
