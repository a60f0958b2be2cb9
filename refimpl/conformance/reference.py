"""A user's layer may refuse a case in any way. That costs the case, and fails no backend."""

from collections.abc import Iterator
from contextlib import contextmanager

from refimpl.core import Case, InputError, Layer, LimitError, RefimplError

from .cases import has_backward, is_built_in


class RefusedError(InputError):
    """The layer's own code raised an error on this case."""


@contextmanager
def asking_the_reference(layer: Layer | type[Layer]) -> Iterator[None]:
    """An error of a built-in layer is a bug of ours, and stays as it is."""
    cls = layer if isinstance(layer, type) else type(layer)
    try:
        yield
    except (RefusedError, LimitError):
        raise
    except Exception as error:
        if is_built_in(cls):
            raise
        text = str(error).strip().partition("\n")[0][:300]
        said = text if isinstance(error, RefimplError) else f"{type(error).__name__}: {text}"
        raise RefusedError(f"the reference refused it ({said.rstrip(': .')})") from error


def try_the_reference(case: Case) -> None:
    """Raise RefusedError if a user's layer cannot do both passes of this case."""
    if not is_built_in(type(case.layer)):
        with asking_the_reference(case.layer):
            run = case.layer.forward(*case.inputs, backend="numpy", strict=False)
            if case.grad_outputs and has_backward(case):
                run.backward(*case.grad_outputs)
