"""Calling a backend on one case, and holding it to its contract."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from refimpl.core import Array, Case, Convention, NoGradientError, RefimplError, slots_of
from refimpl.core.arrays import as_real
from refimpl.core.arrays.device import to_host
from refimpl.core.arrays.strides import strides_of, with_strides

from .conventions import Declared
from .dtypes import coarser, widened
from .judging import Verdict, judge, result_names, title
from .recipes import dtype_of, has_empty_input
from .truth import has_backward

Backend: TypeAlias = Callable[..., Any]  # (layer, inputs, grad_outputs) -> (outputs, grad_inputs)


class Breach(RefimplError):
    """The backend gave no results that could be judged."""

    def __init__(self, symptom: str, message: str) -> None:
        super().__init__(message)
        self.symptom = symptom


@dataclass(frozen=True)
class Examiner:
    backend: Backend
    own: Declared  # by the backend itself
    extra: Declared  # for this run
    precision: str = ""  # of the backend's arithmetic, if it says that this is coarser

    @property
    def declared(self) -> Declared:
        return Declared(tuple(dict.fromkeys(self.own.declarations + self.extra.declarations)))

    def examine(self, case: Case) -> Verdict:
        verdict = self._examine(case)
        # A convention is a rule, and cannot be one rule for dy and another for -dy.
        if verdict.conventions and not self._is_odd(verdict.case):
            return replace(verdict, conventions=(), refutes=verdict.conventions)
        return verdict

    def judge(self, case: Case, also: Sequence[Convention] = ()) -> Verdict:
        """The verdict on results that are already there, with `also` taken as declared."""
        declared = [*self.declared.of(type(case.layer)), *also]
        return judge(case, coarser(dtype_of(case), case.precision), declared)

    def answer(self, case: Case) -> Case:
        """The case with the backend's results. Raises Breach, or NotImplementedError."""
        if has_backward(case):
            return self._call(case, case.grad_outputs)
        try:
            return self._call(case, case.grad_outputs)
        except Breach:  # it may have tried the backward pass that the layer lacks
            return self._call(case, ())

    def _is_odd(self, case: Case) -> bool:
        """Whether -dy gives minus the gradients that the case holds, to two digits."""
        try:
            mirror = self.answer(with_upstream_times(case, -1))
        except (Breach, NotImplementedError):
            return False
        pairs = zip(case.grad_inputs, mirror.grad_inputs, strict=False)
        gradients = [(widened(a), widened(b)) for a, b in pairs if a is not None]
        return all(
            a.shape == b.shape and np.allclose(a, -b, 0.02, 1e-3, True) for a, b in gradients
        )

    def _examine(self, case: Case) -> Verdict:
        coarse = coarser(dtype_of(case), self.precision)
        precision = coarse if coarse != dtype_of(case) else None
        case = replace(case, outputs=(), grad_inputs=(), precision=precision)
        try:
            return self.judge(self.answer(case))
        except NotImplementedError as refusal:
            return Verdict(case, "unsupported", (str(refusal) or "not implemented",))
        except Breach as breach:
            lines = tuple(str(breach).splitlines())
            if breach.symptom.startswith("raised") and has_empty_input(case):
                return Verdict(case, "unsupported", (f"on an empty array, {lines[0]}",))
            return Verdict(case, "fail", lines, breach.symptom)

    def _call(self, case: Case, upstream: Sequence[Array]) -> Case:
        declared = case.layer.declared_inputs()
        inputs = (*case.inputs, *[None] * (len(declared) - len(case.inputs)))
        # Copies, so that a backend which writes to them spoils nothing.
        given = [
            None if each is None else with_strides(each, strides_of(each))
            for each in (*inputs, *upstream)
        ]
        try:
            with np.errstate(all="ignore"):
                returned = self.backend(
                    case.layer, tuple(given[: len(inputs)]), tuple(given[len(inputs) :])
                )
        except NotImplementedError:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, NoGradientError) and not upstream:
                raise NotImplementedError("it insists on a backward pass of indices") from error
            raise Breach(f"raised {type(error).__name__}", _describe(error)) from error

        names = [slot.label for slot in slots_of(case.layer, len(inputs)).inputs]
        names += [f"the upstream gradient d{name}" for name in case.layer.outputs]
        for name, ours, theirs in zip(names, (*inputs, *upstream), given, strict=False):
            if ours is not None and theirs is not None and not _same_bits(ours, theirs):
                raise Breach("modified", f"the backend modified {name}, which it may only read")
        return _with_results(case, returned, len(inputs))


def with_upstream_times(case: Case, factor: int) -> Case:
    upstream = (dy for dy in case.grad_outputs if dy is not None)
    scaled = [with_strides(np.asarray(dy * factor, dy.dtype), strides_of(dy)) for dy in upstream]
    return replace(case, grad_outputs=tuple(scaled))


def _same_bits(a: Array, b: Array) -> bool:
    return bool(a.shape == b.shape and a.tobytes() == b.tobytes())


def _describe(error: BaseException) -> str:
    """An exception in a few lines. Ours already say all that there is to say."""
    text = "\n".join(str(error).strip().splitlines()[:6])[:1000]
    if isinstance(error, RefimplError):
        return f"the backend raised {type(error).__name__}: {text}"
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    where = "".join(
        f"\n{Path(frame.filename).name}, line {frame.lineno}, in {frame.name}: {frame.line}"
        for frame in own[-1:]
    )
    return f"the backend raised {type(error).__name__}: {text}".rstrip(": ") + where


def _with_results(case: Case, returned: Any, places: int) -> Case:
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise Breach(
            "returned",
            f"a backend returns the pair (outputs, grad_inputs), but this gave {_what(returned)}",
        )
    outputs, gradients = returned
    gradients = gradients if has_backward(case) else None
    names = ", ".join(case.layer.outputs)
    if not isinstance(outputs, tuple | list) or len(outputs) != len(case.layer.outputs):
        raise Breach(
            "returned",
            f"outputs must be the tuple ({names},), but is {_what(outputs)}",
        )
    if gradients is not None and not (
        isinstance(gradients, tuple | list) and len(gradients) <= places
    ):
        raise Breach(
            "returned",
            f"grad_inputs must be a tuple with an array or None for each of the {places} inputs, "
            f"but is {_what(gradients)}",
        )
    given = {f"output.{i}": each for i, each in enumerate(outputs)}
    given |= {f"grad_input.{i}": each for i, each in enumerate(gradients or ())}
    owed = [name for name in result_names(case) if gradients is not None or name in given]
    arrays = {name: _array(given.get(name), title(case, name)) for name in owed}
    grad_inputs = [arrays.get(f"grad_input.{i}") for i in range(len(case.inputs))]
    return replace(
        case,
        outputs=tuple(arrays[f"output.{i}"] for i in range(len(outputs))),
        grad_inputs=() if gradients is None else tuple(grad_inputs),
    )


def _array(result: object, name: str) -> Array:
    """A copy, since the backend may use its memory again."""
    if result is None:
        advice = ". A backend with no backward pass gives grad_inputs=None" * ("gradient" in name)
        raise Breach("missing", f"the backend gave no {name}{advice}")
    try:
        return np.array(to_host(as_real(result, name)), order="C")
    except RefimplError as error:
        raise Breach("returned", str(error)) from error


def _what(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"a bare {type(value).__name__}"
