"""Calling a layer's functions. Each asks for what it needs by the names of its parameters."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from types import CellType, CodeType, FunctionType
from typing import Any, TypeAlias

from ..errors import DefinitionError

Function: TypeAlias = Callable[..., Any]


class OptionValues(tuple[Any, ...]):
    """Options for a function to pass on as `*options`. As a default, it asks for its `names`."""

    names: Sequence[str] = ()

    @classmethod
    def of(cls, names: Sequence[str], values: Iterable[object] = ()) -> "OptionValues":
        found = cls(values)
        found.names = names
        return found


@cache
def parameters(function: Function) -> dict[str, inspect.Parameter]:
    """Those that have a name of their own, so not `**given`."""
    found = inspect.signature(function).parameters
    return {name: each for name, each in found.items() if each.kind is not each.VAR_KEYWORD}


@cache
def takes_all(function: Function) -> bool:
    """Whether it has a `**given`, and so asks for every name on offer."""
    return len(parameters(function)) < len(inspect.signature(function).parameters)


def asked(function: Function, offered: Iterable[str]) -> list[str]:
    """Those of these names that `function` asks for."""
    names = parameters(function)
    return list(offered) if takes_all(function) else [name for name in offered if name in names]


def arguments(function: Function, offered: Mapping[str, object]) -> dict[str, Any]:
    """What `function` asks for. It is an error to ask for what is not on offer."""

    def get(name: str) -> object:
        if name not in offered:
            raise DefinitionError(
                f"{function.__name__} asks for {name!r}, but the names on offer are "
                f"{', '.join(offered)}. Use one of those, or name your own arrays in the class, "
                'as in inputs = ("x", "weight") and outputs = ("out",).'
            )
        return offered[name]

    found = dict(offered) if takes_all(function) else {}
    for name, parameter in parameters(function).items():
        if isinstance(wanted := parameter.default, OptionValues):
            found[name] = OptionValues.of(wanted.names, map(get, wanted.names))
        elif name in offered or wanted is parameter.empty:
            found[name] = get(name)
    return found


def clone(
    function: Function, changes: Mapping[str, object], code: CodeType | None = None
) -> Function:
    """A copy that sees `changes` in place of those globals and closed-over variables."""
    code = code or function.__code__
    cells = _cells(function) | {name: CellType(value) for name, value in changes.items()}
    closure = tuple(cells[name] for name in code.co_freevars)
    copy = FunctionType(
        code, {**function.__globals__, **changes}, None, function.__defaults__, closure
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def rebind(copy: Function, changes: Mapping[str, object]) -> None:
    """Give other values to names that `clone` has already changed."""
    copy.__globals__.update(changes)
    for name, cell in _cells(copy).items():
        if name in changes:
            cell.cell_contents = changes[name]


def _cells(function: Function) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _is_set(cell: CellType) -> bool:
    try:
        return cell.cell_contents is not cell
    except ValueError:
        return False


def closed_over(function: Function) -> dict[str, Any]:
    """The variables that it has from the function in which it was defined, if they are set."""
    return {name: cell.cell_contents for name, cell in _cells(function).items() if _is_set(cell)}


def helpers(function: Function) -> dict[str, FunctionType]:
    """The Python functions of the same project that `function` calls by name."""
    project = function.__module__.partition(".")[0]
    found = {name: function.__globals__.get(name) for name in global_names(function.__code__)}
    return {
        name: helper
        for name, helper in (found | closed_over(function)).items()
        if isinstance(helper, FunctionType)
        and helper is not function
        and helper.__module__.partition(".")[0] in (project, "refimpl")
    }


def with_helpers(function: Function) -> list[Function]:
    """`function`, then every helper that it reaches: all that a reader needs to see."""
    found = [function]
    for each in found:
        found += [helper for helper in helpers(each).values() if helper not in found]
    return found


def global_names(code: CodeType) -> list[str]:
    """The globals and attributes that a function names."""
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for each in inner for name in global_names(each))]
