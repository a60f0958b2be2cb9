"""Large arrays take other paths than small ones. Here the thresholds shrink, so that every layer
meets those paths on cases that the loops can judge."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refimpl.core import chunks
from refimpl.layers import reductions
from tests.layers.test_edge_cases import CASES
from tests.layers.test_edge_cases import test_edge_case as check_edge_case
from tests.support.cases import assert_close, assert_same_results, cases, results, with_reals


@pytest.fixture(autouse=True)
def all_is_large(monkeypatch):
    for name, value in {"CHUNK_BYTES": 32, "SHORTEST_RUN": 1, "NARROWEST_MATRIX": 1}.items():
        monkeypatch.setattr(chunks, name, value)
    for name, value in {"LARGE": 1, "SHORTEST_ROW": 2, "LONGEST_ROW": 6, "FOLDS": 2}.items():
        monkeypatch.setattr(reductions, name, value)


def spoiled(special, seed):
    rng = np.random.default_rng(seed)

    def spoil(array):
        array = np.array(array)
        if array.size and rng.random() < 0.4:
            array.flat[rng.integers(array.size, size=2)] = special
        return array

    return spoil


@given(data=st.data(), special=st.sampled_from([None, None, np.nan, np.inf, -np.inf]))
def test_chunks_agree_with_the_loops(cls, data, special):
    case = data.draw(cases(cls))
    if special is not None:
        case = with_reals(case, spoiled(special, data.draw(st.integers(0, 999))), ["float"])
    assert_same_results(results(case, "numpy"), results(case, "loops"), 1e-10)


@settings(max_examples=8)
@given(data=st.data(), order=st.sampled_from("CF"))
def test_chunks_agree_with_the_loops_on_ties_in_float32(cls, data, order):
    case = data.draw(cases(cls))
    case = with_reals(case, lambda a: np.array(np.round(a) + 0.5, np.float32, order=order))
    actual, expected = results(case, "numpy"), results(case, "loops")
    for name in expected:
        assert actual[name].dtype == expected[name].dtype, name
        assert_close(actual[name], expected[name], 1e-4, name)


@pytest.mark.parametrize(("layer", "inputs", "y", "dx", "dy", "tolerance"), CASES)
def test_edge_cases_hold_on_the_fast_paths(layer, inputs, y, dx, dy, tolerance):
    check_edge_case("numpy", layer, inputs, y, dx, dy, tolerance)
