"""Every test of tests/layers that takes a backend, again with the fixtures of this folder."""

import importlib
import inspect
from pathlib import Path


def _taking_a_backend():
    for path in sorted((Path(__file__).parents[1] / "layers").glob("test_*.py")):
        for name, test in vars(importlib.import_module(f"tests.layers.{path.stem}")).items():
            fixtures = inspect.signature(test).parameters if name.startswith("test_") else ()
            if {"backend", "derived", "cupy"}.intersection(fixtures):
                yield name, test


globals().update(_taking_a_backend())
