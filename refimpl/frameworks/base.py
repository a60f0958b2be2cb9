"""The interface of a framework. By itself, it is that of NumPy, which has no autograd."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from refimpl.core import Array, Gradients
from refimpl.core.definition.functions import Function

Arrays: TypeAlias = Sequence[Array]  # with None for one that is absent
Results: TypeAlias = tuple[tuple[Array, ...], Gradients | None]  # the outputs, and the gradients
Pullback: TypeAlias = Callable[[Arrays], Gradients]


class Passes(NamedTuple):
    """`forward(*inputs)` and `backward(upstream, *inputs)`, and the inputs with their names."""

    forward: Function
    backward: Function
    inputs: list[Any]
    names: list[str]


@dataclass(frozen=True)
class Framework:
    device: object = None  # where `from_numpy` puts an array

    def from_numpy(self, array: Array) -> Array:
        """With the same dtype, and the same layout as far as the framework has one."""
        return array

    def to_numpy(self, array: Array) -> Array:
        return array

    def vjp(self, f: Function, inputs: Arrays, wanted: list[int]) -> tuple[Arrays, Pullback]:
        """The outputs, and the map from their upstream gradients (None is zeros) to the inputs'.

        An input gets None if it is not `wanted`, or if autograd has nothing for it.
        """
        raise NotImplementedError

    def run(self, f: Function, inputs: Arrays, upstream: Arrays, wanted: list[int]) -> Results:
        """Both passes, in NumPy's arrays. With no upstream gradients, forward alone."""
        raise NotImplementedError

    def passes(self, function: Any, arguments: list[Any]) -> Passes:
        """Of a user's function, whose nested arguments and results are made flat."""
        raise NotImplementedError


def as_tuple(outputs: Any) -> tuple[Array, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def argument_names(function: Function, count: int, skip: int = 0) -> list[str]:
    """What a function calls its first `count` arguments, after the first `skip`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
    except (TypeError, ValueError):  # not every builtin has a signature
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [names[i] if i < len(names) else f"input {i}" for i in range(count)]


def leaf_names(function: Function, paths: Sequence[tuple[Any, Any]], skip: int = 0) -> list[str]:
    """Names such as params['w'], for the leaves of a list of nested arguments."""
    names = argument_names(function, max((path[0].idx + 1 for path, _ in paths), default=0), skip)
    return [names[path[0].idx] + "".join(map(str, path[1:])) for path, _ in paths]


def numbers_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
