"""Running the loops on recording arrays: the arithmetic and the rounding bound of each cell."""

from refimpl.core import Case

__all__ = ["explain"]


def explain(case: Case, name: str, index: tuple[int, ...]) -> object:
    raise NotImplementedError
