"""Calling a layer's functions. Each asks for what it needs by the names of its parameters."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from types import CodeType, FunctionType
from typing import Any, TypeAlias

from .errors import DefinitionError

Function: TypeAlias = Callable[..., Any]


@cache
def parameters(function: Function) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def arguments(function: Function, offered: Mapping[str, object]) -> dict[str, object]:
    """Those of `offered` that `function` asks for."""
    for name, parameter in parameters(function).items():
        if name not in offered and parameter.default is parameter.empty:
            raise DefinitionError(
                f"{function.__name__} asks for {name!r}, but the names on offer are "
                f"{', '.join(offered)}. Use one of those, or name your own arrays in the class, "
                'as in inputs = ("x", "weight") and outputs = ("out",).'
            )
    return {name: offered[name] for name in parameters(function) if name in offered}


def helpers(function: Function) -> dict[str, FunctionType]:
    """The Python functions of the same project that `function` calls by a global name."""
    project = function.__module__.partition(".")[0]
    found = {name: function.__globals__.get(name) for name in global_names(function.__code__)}
    return {
        name: helper
        for name, helper in found.items()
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
