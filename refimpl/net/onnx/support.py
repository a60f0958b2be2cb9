"""Finding, before any work, everything in a model that cannot be translated."""

import inspect
from collections import defaultdict
from collections.abc import Collection

from ..errors import ModelFileError, UnsupportedError
from .model import Model, Operator
from .operators import FOLDS, TRANSLATORS

_SIZES = ("Shape", "Size")  # they read no values


def used_as_constants(model: Model, weights: Collection[str]) -> set[str]:
    """Those of `weights` that feed operators which only constants may use, such as a mask's.

    An exporter may store a plain number, like the -inf of a mask, as if it were a weight.
    """
    needed: set[str] = set()
    for operator in reversed(model.operators):
        only_folds = operator.type in FOLDS and operator.type not in TRANSLATORS
        if (only_folds or needed.intersection(operator.outputs)) and operator.type not in _SIZES:
            needed.update(operator.inputs)
    return needed.intersection(weights)


def check_support(model: Model, weights: Collection[str]) -> None:
    """Raise one error that lists all that is unsupported."""
    constant = {"", *model.constants, *(each.name for each in model.inputs if not each.real)}
    written = {*constant, *weights, *(each.name for each in model.inputs)}
    read = {name for operator in model.operators for name in operator.inputs if name}
    lacking = defaultdict(list)
    for operator in model.operators:
        for name in set(operator.inputs) - written:
            raise ModelFileError(
                f"node {operator.name!r} ({operator.type}) reads {name!r}, which no input, weight "
                "or earlier node gives."
            )
        for name in written.intersection(filter(None, operator.outputs)):
            raise ModelFileError(f"node {operator.name!r} writes {name!r}, which exists already.")
        written.update(operator.outputs)
        folds = constant.issuperset(operator.inputs)
        if folds or operator.type in _SIZES:
            constant.update(operator.outputs)
        if problem := _problem(operator, folds, read):
            lacking[problem].append(operator.name)
    if lacking:
        listed = "".join(
            f"\n  {problem}: node {names[0]!r}" + f" and {len(names) - 1} more" * (len(names) > 1)
            for problem, names in sorted(lacking.items())
        )
        # Before opset 20, GELU and LayerNorm may be spelt out in operators such as these.
        spelt_out = model.opset < 20 and any(each.startswith(("Erf", "Pow")) for each in lacking)
        hint = " (an export with opset 20 may not need them)" * spelt_out
        raise UnsupportedError(
            f"our layers do not cover these unsupported operators{hint}:{listed}"
        )
    for name in set(model.outputs) - written:
        raise ModelFileError(f"its output {name!r} is written by no node.")


def _problem(operator: Operator, folds: bool, read: set[str]) -> str:
    if folds and operator.type in FOLDS:
        function, translator = FOLDS[operator.type], None
    elif translator := TRANSLATORS.get(operator.type):
        function = translator.function
    else:
        return operator.type + " (but for shapes and constants)" * (operator.type in FOLDS)
    tests = dict.fromkeys(inspect.signature(function).parameters)
    tests |= translator.tests if translator else {}
    for name, value in operator.attributes.items():
        if name not in tests or ((test := tests[name]) and not test(value)):
            return f"{operator.type} with {name} = {str(value)[:40]}"
    if translator and read.intersection(operator.outputs[translator.gives :]):
        return f"{operator.type} with a secondary output that another node reads"
    return ""
