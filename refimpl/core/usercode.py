"""Loading a user's own Python file, and saying in one line where it went wrong."""

import importlib.util
import linecache
import sys
import traceback
from itertools import takewhile
from pathlib import Path
from types import ModuleType

from .errors import DefinitionError, RefimplError
from .layer import Layer

_PREFIX = "refimpl_user_"


def load_module(path: Path) -> ModuleType:
    """Run a file, as Python would import it."""
    if not path.is_file():
        raise DefinitionError(f"there is no file {path}.")
    name = f"{_PREFIX}{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    if spec is None or spec.loader is None:
        raise DefinitionError(f"{path} is not a Python file: its name must end in .py.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # so that it can import the files beside it
    packages = list(takewhile(lambda p: (p / "__init__.py").is_file(), path.resolve().parents))
    if packages:  # and those of its package, by relative imports too
        sys.path.append(str(packages[-1].parent))
        module.__package__, module.__spec__ = ".".join(p.name for p in reversed(packages)), None
    try:
        spec.loader.exec_module(module)
    except SystemExit as error:
        raise DefinitionError(f"{path} called exit() while it was being loaded.") from error
    return module


def load_layers(path: Path) -> dict[str, type[Layer]]:
    """Run a file, and return the layers that it defines."""
    module = load_module(path)
    layers = {
        cls.__name__: cls
        for cls in vars(module).values()
        if isinstance(cls, type) and issubclass(cls, Layer) and cls.__module__ == module.__name__
        if cls.forward_loops or cls.forward_vectorized
    }
    if not layers:
        raise DefinitionError(
            f"{path} defines no subclass of refimpl.Layer with forward_loops or forward_vectorized."
        )
    return layers


def is_users(cls: type[Layer]) -> bool:
    """Whether `load_layers` loaded this layer."""
    return cls.__module__.startswith(_PREFIX)


def explain_error(error: Exception) -> str | None:
    """The message for an error that a user can mend, or None if it is a bug of ours."""
    if isinstance(error, RefimplError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"there is not enough memory. {error}"
    if isinstance(error, SyntaxError) and error.filename:
        return f"{Path(error.filename).name}, line {error.lineno}: SyntaxError: {error.msg}"
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if str(frame.f_globals.get("__name__")).startswith(_PREFIX):
            file, function = frame.f_code.co_filename, frame.f_code.co_name
            where = f"{Path(file).name}, line {line}, in {function}"
            source = linecache.getline(file, line).strip()
            return f"{where}: {type(error).__name__}: {error}\n    {source}"
    return None
