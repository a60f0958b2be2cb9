"""Finding the backend that a command names."""

import importlib
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from refimpl.core import DefinitionError, UnknownNameError
from refimpl.core.names import unknown_name
from refimpl.core.usercode import load_module
from refimpl.external import LibraryBackend

from . import adapters
from .judging.contract import Backend

Named = Backend | str | Path  # a backend, or what a command calls one
_LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib|dll)$", re.IGNORECASE)


@contextmanager
def opened(target: Named, timeout: float = 10.0) -> Iterator[Backend]:
    """A function as it is, or else an adapter, my_file.py:backend, my.module:backend or lib.so."""
    if isinstance(target, str | Path) and _LIBRARY.search(str(target)):
        with LibraryBackend(target, timeout=timeout) as library:
            yield library
        return
    backend = _find(str(target)) if isinstance(target, str | Path) else target
    try:
        inspect.signature(backend).bind("layer", "inputs", "grad_outputs")
    except ValueError:  # compiled functions may have no signature
        pass
    except TypeError:
        what = "a function of (layer, inputs, grad_outputs)"
        raise DefinitionError(f"a backend is {what}, but {target!r} is not.") from None
    yield backend


def name_of(target: Named) -> str | None:
    """What to type for this backend in a command, if a command can reach it."""
    if isinstance(target, str | Path):
        return str(target)
    if isinstance(target, LibraryBackend):
        return target.path
    if inspect.isfunction(target) and target.__globals__.get(target.__name__) is target:
        file = Path(target.__code__.co_filename)
        return f"{file}:{target.__name__}" if file.is_file() else None
    return None


def _find(target: str) -> Backend:
    place, colon, name = target.rpartition(":")
    if target.lower().endswith(".py"):
        place, name = target, "backend"
    elif not colon:
        try:
            return adapters.load(target)
        except UnknownNameError as error:
            advice = "Your own is my_file.py:function, or a library's path ending in .so."
            raise UnknownNameError(f"{error} {advice}") from None
    if place.lower().endswith(".py") or not all(map(str.isidentifier, place.split("."))):
        module = load_module(Path(place))
    else:
        try:
            module = importlib.import_module(place)
        except ImportError as error:
            raise DefinitionError(f"{place} cannot be imported: {error}.") from error
    if not hasattr(module, name):
        functions = [key for key, each in vars(module).items() if inspect.isfunction(each)]
        raise UnknownNameError(unknown_name(name, functions, f"function in {place} called"))
    backend: Backend = getattr(module, name)
    return backend
