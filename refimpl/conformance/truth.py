"""What a backend is held to on one case: under our own rules, or under other conventions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from refimpl.core import Array, Case, Convention, InputError, Layer
from refimpl.core.arrays import is_float
from refimpl.core.definition.base import named_inputs
from refimpl.core.definition.functions import arguments
from refimpl.core.definition.options import options_of

from .conventions import conventions_of
from .dtypes import step_of, widened

_HUGE = 1e30  # stands in for infinity, to find a limit


@dataclass(frozen=True)
class Target:
    """Arrays in the shape of one result."""

    value: Array
    allowed: Array
    undefined: Array  # the mathematics gives no value here, so a difference is only listed
    waived: Array  # a convention leaves this cell to the backend


Targets = dict[str, Target]  # by their names in a case file


class Truth:
    def __init__(self, case: Case, precision: str) -> None:
        self.case, self.precision = case, precision
        self.plan = case.layer.prepare(case.inputs)[1]
        self._by_layer: dict[str, Targets] = {}

    @cached_property
    def own(self) -> Targets:
        """Under the rules of the case's own layer."""
        return self._of(self.case.layer)

    def under(self, conventions: Sequence[Convention]) -> Targets:
        layer, options = self.case.layer, options_of(type(self.case.layer))
        rules = {each.name: each.value for each in conventions}
        settings = {n: v for n, v in rules.items() if n in options and v in options[n].choices}
        layer = type(layer)(**layer.options | settings) if settings else layer
        rules = {name: value for name, value in rules.items() if name not in settings}
        targets = self._of(layer)
        return self._amended(layer, targets, rules) if rules else targets

    def _of(self, layer: Layer) -> Targets:
        from .tolerance import expect  # it loads ml_dtypes, which `import refimpl` does not need

        key = repr(layer)  # options of a user's layer need not be hashable
        if key not in self._by_layer:
            case = replace(self.case, layer=layer)
            expected = expect(case, self.precision)
            undefined = _undefined(case, {name: each.value for name, each in expected.items()})
            targets = {
                name: Target(
                    each.value, each.allowed, undefined[name], np.zeros_like(undefined[name])
                )
                for name, each in expected.items()
            }
            # With no rules in force, what the layer masks is what has no value.
            self._by_layer[key] = {
                name: replace(
                    each, undefined=each.undefined | each.waived, waived=targets[name].waived
                )
                for name, each in self._amended(layer, targets, {}).items()
            }
        return self._by_layer[key]

    def _amended(self, layer: Layer, targets: Targets, rules: dict[str, str]) -> Targets:
        """The targets once the layer's `amend_truth` has changed or masked their cells."""
        amend = type(layer).amend_truth
        if amend is None:
            return targets
        inputs = [_wide(each) for each in self.case.inputs]
        results = {
            name: np.ma.masked_array(each.value, np.zeros(each.value.shape, bool), copy=True)
            for name, each in targets.items()
        }
        gradients = [
            results.get(f"grad_input.{i}", np.ma.zeros(np.shape(each)))
            for i, each in enumerate(inputs)
        ]
        offered = {"self": layer, "rules": rules, **layer.options, **self.plan.constants}
        offered |= named_inputs(layer, inputs)
        offered |= {f"d{n}": g for n, g in named_inputs(layer, gradients).items()}
        for i, name in enumerate(layer.outputs):
            offered[name] = output = results[f"output.{i}"]
            upstream = self.case.grad_outputs[i : i + 1] or [np.zeros(output.shape)]
            offered[f"d{name}"] = widened(upstream[0])
        with np.errstate(all="ignore"):
            amend(**arguments(amend, offered))
            return {name: self._changed(targets[name], each) for name, each in results.items()}

    def _changed(self, target: Target, amended: Array) -> Target:
        """No trace stands behind an amended cell, so it gets a few roundings of the largest."""
        value, waived = np.ma.getdata(amended), np.ma.getmaskarray(amended)
        same = (value == target.value) | (np.isnan(value) & np.isnan(target.value))
        bounds = target.allowed[np.isfinite(target.allowed)]
        size = np.abs(value[np.isfinite(value)]).max(initial=0)
        loosest = 2 * bounds.max(initial=0) + 4 * step_of(self.precision) * size
        allowed = np.where(same, target.allowed, np.where(np.isfinite(value), loosest, 0))
        return Target(value, allowed, target.undefined, waived)


def _wide(array: Array) -> Array:
    return widened(array) if array is not None and is_float(array.dtype) else array


def _undefined(case: Case, values: dict[str, Array]) -> dict[str, Array]:
    """The cells to which the mathematics gives no value, found by trying numbers in the place of
    each NaN and infinity.

    A NaN is owed only where it comes from a NaN that matters: 0 · NaN and inf - inf have no value.
    A result of an infinite input is owed only if it is the limit for ever larger ones.
    """
    arrays = [_wide(each) for each in (*case.inputs, *case.grad_outputs) if each is not None]
    has_nan, has_inf = (any(test(each).any() for each in arrays) for test in (np.isnan, np.isinf))
    undefined = {name: np.isnan(value) for name, value in values.items()}
    if not (has_nan or has_inf):
        return undefined
    rng = np.random.default_rng(0)
    stand_ins = [lambda shape, size=size: size * (1 + rng.random(shape)) for size in (0.5, -9, 900)]
    try:
        first, *others = (_results(case, each) for each in stand_ins[: 3 if has_nan else 1])
    except InputError:  # such as a negative variance
        return undefined

    # A gradient that is finite at a NaN has taken some branch, and only a rule can say which.
    ruled = any(each.name == "nan" for each in conventions_of(type(case.layer)))
    # A weight or a key also meets padding and masks, where 0 · NaN may spread it further.
    spreads = any(np.isnan(_wide(each)).any() for each in case.inputs[1:] if each is not None)
    with np.errstate(all="ignore"):
        for name, value in values.items():
            probe = first[name]
            moved = np.zeros(value.shape, bool)
            for other in others:
                moved |= ~np.isclose(other[name], probe, rtol=1e-9, atol=1e-12, equal_nan=True)
            near = np.isclose(probe, value, rtol=1e-6, atol=1e-6)
            limit = np.where(np.isinf(value), probe * np.sign(value) > _HUGE**0.5, near)
            owed = np.where(moved, ruled, limit | (not has_inf))
            undefined[name] = ~np.where(np.isnan(value), moved, owed & (not spreads))
    return undefined


def _results(case: Case, stand_in: Callable[..., Array]) -> dict[str, Array]:
    def tamed(array: Array | None) -> Array | None:
        if array is None or not is_float(array.dtype):
            return array
        array = widened(array)
        finite = np.where(np.isinf(array), np.sign(array) * _HUGE, array)
        return np.where(np.isnan(array), stand_in(array.shape), finite)

    run = case.layer.forward(*map(tamed, case.inputs), backend="numpy", strict=False)
    results = {f"output.{i}": each for i, each in enumerate(run.outputs)}
    if case.grad_outputs and has_backward(case):
        gradients = run.backward(*map(tamed, case.grad_outputs))
        results |= {f"grad_input.{i}": each for i, each in enumerate(gradients)}
    return results


def has_backward(case: Case) -> bool:
    layer = case.layer
    indices = layer.prepare(case.inputs)[1].integers
    defined = layer.backward_loops or layer.backward_vectorized
    return bool(defined) and not any(name in indices for name in layer.outputs)
