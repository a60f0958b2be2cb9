import subprocess
from functools import cache
from pathlib import Path

import pytest

from refimpl.external import include_dir


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    @cache
    def build(source, *flags):
        library = tmp_path_factory.mktemp("library") / f"lib{source.stem}.so"
        strict = ["-Wall", "-Wextra", "-Werror", "-I", include_dir()]
        subprocess.run(
            ["cc", *strict, *flags, "-shared", "-fPIC", source, "-o", library], check=True
        )
        return library

    return build


@pytest.fixture(scope="session")
def example(build):
    return build(include_dir() / "example.c", "-O2", "-std=c99", "-pedantic", "-fvisibility=hidden")


@pytest.fixture(scope="session")
def probe(build):
    """The library of probe.c, built with these macros defined."""
    return lambda *macros: build(Path(__file__).with_name("probe.c"), *(f"-D{m}" for m in macros))
