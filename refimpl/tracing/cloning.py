"""Copies of loop functions that meet other objects under the names `math`, `np` and `range`."""

import builtins
import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from refimpl.core.definition.functions import Function, clone, global_names, helpers, rebind


class Cloner:
    """Clones functions, and the helpers that they call, with some functions swapped for others.

    `swaps` is keyed by the original, so that `math.exp` and `from math import exp` both change.
    """

    def __init__(self, swaps: Mapping[Any, Any]) -> None:
        self._swaps = {id(original): swapped for original, swapped in swaps.items()}

    def __call__(self, function: Function) -> Function:
        if id(function) in self._swaps:
            known: Function = self._swaps[id(function)]
            return known
        copy = self._swaps[id(function)] = clone(function, dict.fromkeys(helpers(function)))
        scope, names = copy.__globals__, global_names(function.__code__)
        for name in names:
            found = scope.get(name, vars(builtins).get(name))
            if found is math or found is np:
                used = {each: vars(found)[each] for each in names if each in vars(found)}
                scope[name] = SimpleNamespace(**{n: self._swap(f) for n, f in used.items()})
            elif found is not None:
                scope[name] = self._swap(found)
        # Only now, since a helper may call this very function.
        rebind(copy, {name: self(helper) for name, helper in helpers(function).items()})
        return copy

    def _swap(self, original: object) -> object:
        return self._swaps.get(id(original), original)
