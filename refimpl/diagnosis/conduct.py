"""Faults of conduct, in words: what a pass does to memory, whatever its arithmetic."""

from collections.abc import Callable

from .findings import Diagnosis

Words = tuple[str, Diagnosis]  # what was seen, and why

ERRATIC: Words = (
    "equal calls of backward give different results, though forward repeats",
    Diagnosis(
        "not-repeatable", "Look for a buffer that is not cleared, or a mask that is drawn again."
    ),
)
STALE: Words = (
    "a second backward on the same graph, after another forward, gives another result",
    Diagnosis(
        "not-repeatable",
        "Look for something that backward uses up or draws again, or that is kept outside ctx.",
    ),
)
WRITES_OUTSIDE: Words = (
    "a pass writes outside an array",
    Diagnosis("out-of-bounds", "Look for a store with no mask, in the last block or row."),
)
DETACHED = Diagnosis(
    "detached",
    "Autograd gives it no gradient, though the output depends on it. "
    "Look for detach, no_grad, a trip through NumPy, or None from a backward.",
)
_STRIDES = "Pass the strides to the kernel, or make the array contiguous first."
REMEDIED = {
    "pack": Diagnosis("layout", f"It is right for the same values in C order. {_STRIDES}"),
    "copy": Diagnosis(
        "overwrites",
        "It is right if each backward gets its own copy of its upstream gradient. "
        "One of them writes over it, while another path still needs it.",
    ),
}


def unwritten(who: str, error: str = "") -> Words:
    seen = f"what {who} gives depends on what a new, empty array held"
    advice = "Some cells of an empty array are read or returned, but never written."
    return seen + f" ({error})" * bool(error), Diagnosis("unwritten", advice)


def reads_outside(who: str, error: str = "") -> Words:
    seen = f"what {who} gives depends on the memory outside its arrays"
    advice = "Look for a load with no mask, in the last block or row."
    return seen + f" ({error})" * bool(error), Diagnosis("out-of-bounds", advice)


def overwrites(who: str, what: str, name: str) -> Words:
    victim, advice = {
        "input": (name, "The caller's tensor is lost. Write to a new one, or use ctx.mark_dirty."),
        "upstream": ("its upstream gradient", "Other paths may need it too, as in x + f(x)."),
        "result": ("a result of an earlier call", "Return a new tensor, not one that is kept."),
        "saved": ("a tensor that forward saved", "A second backward will read the wrong values."),
    }[what]
    return f"{who} writes over {victim}, without telling autograd", Diagnosis("overwrites", advice)


def strided_inputs(who: str) -> Words:
    return f"{who} is wrong for the strides that the inputs have", REMEDIED["pack"]


def strided_upstream(what: str) -> Callable[[str], Words]:
    return lambda who: (f"wrong for {what}", REMEDIED["pack"])


def aliased(who: str) -> Words:
    advice = "It is right for separate copies. The gradients of both uses must add."
    return f"{who} is wrong when two inputs share their memory", Diagnosis("aliasing", advice)


def brief(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0][:200].rstrip(".")
    return f"{type(error).__name__}: {first_line}".rstrip(": ")
