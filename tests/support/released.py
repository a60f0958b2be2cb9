"""Reading the frozen samples of tests/data/released, and comparing today's results with them."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from refimpl.cli import main

SAMPLES = Path(__file__).parents[1] / "data" / "released"


def frozen(name):
    return json.loads((SAMPLES / name).read_text(encoding="utf-8"))


def run_program(name):
    """A page's program, from a copy in the working folder."""
    runpy.run_path(shutil.copy(SAMPLES / "programs" / f"{name}.py", "page.py"))


def status_of(*words):
    """The exit status of `refimpl WORDS`."""
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, words)))
    return stop.value.code


def digest(array):
    """A few cells, and a weighted mean to which every cell adds."""
    if array is None:
        return None
    flat = np.asarray(array, float).ravel()
    cells = flat[:: flat.size // 5 + 1].tolist()
    mean = flat @ np.cos(np.arange(flat.size)) / max(flat.size, 1)
    return {"shape": list(np.shape(array)), "numbers": [*cells, float(mean)]}


def assert_digest(array, expected, name=""):
    assert (array is None) == (expected is None), name
    if expected is not None:
        found, numbers = digest(array), expected["numbers"]
        assert found["shape"] == expected["shape"], name
        np.testing.assert_allclose(found["numbers"], numbers, rtol=1e-8, atol=1e-12, err_msg=name)


def assert_same_form(found, sample, where="document"):
    """Every key of a JSON sample is still there, with its type. A null says nothing of the type."""
    if sample is None:
        return
    assert type(found) is type(sample), where
    if isinstance(sample, dict):
        for key, value in sample.items():
            assert key in found, f"{where} lacks {key!r}"
            assert_same_form(found[key], value, f"{where}.{key}")
    elif isinstance(sample, list) and sample:
        assert found, f"{where} is empty"
        assert_same_form(found[0], sample[0], f"{where}[0]")
