"""Compiling a file of C or C++ into a shared library."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from refimpl.core import BackendError, DefinitionError
from refimpl.external import include_dir


class NoCompilerError(BackendError):
    """This machine cannot compile the file."""


def build(source: str | os.PathLike[str], folder: str | os.PathLike[str] | None = None) -> Path:
    """Compile a .c or .cpp file, with refimpl.h at hand, by `cc` or `c++`, or by $CC or $CXX.

    The library goes in a new folder inside `folder`, since Python never reloads one from a path
    that it has seen. The default is among the system's temporary files.
    """
    source = Path(source).resolve()
    is_c = source.suffix == ".c"
    language, variable, usual = ("C", "CC", "cc") if is_c else ("C++", "CXX", "c++")
    compiler = shlex.split(os.environ.get(variable, "")) or [usual]
    if not shutil.which(compiler[0]):
        raise NoCompilerError(
            f"There is no {language} compiler ({compiler[0]}) here, so {source.name} was not run. "
            "Install gcc or clang."
        )
    library = Path(tempfile.mkdtemp(prefix="refimpl-", dir=folder), f"lib{source.stem}.so")
    flags = ["-O2", "-shared", "-fPIC", "-I", str(include_dir()), "-o", str(library.resolve())]
    command = [*compiler, *flags, f"./{source.name}", "-lm"]
    done = subprocess.run(command, cwd=source.parent, capture_output=True, errors="replace")
    if done.returncode:
        complaints = "\n".join(done.stderr.splitlines()[:12])
        raise DefinitionError(f"{source.name} does not compile:\n{complaints}")
    return library
