import json

import numpy as np
import pytest
from plotly.graph_objects import Figure

from refimpl.figures import heatmap


def plotted(figure):
    """The value drawn for each index."""
    trace = figure["data"][0]
    squares = zip(np.ravel(trace["customdata"]), np.ravel(trace["z"]), strict=True)
    return {
        tuple(json.loads(label or "[]")): value for label, value in squares if value is not None
    }


@pytest.mark.parametrize(
    "shape", [(), (0, 3), (5,), (31,), (3, 4), (5, 2, 3), (2, 3, 4, 5), (2, 1, 2, 2, 3)]
)
def test_every_element_is_drawn_once_under_its_own_index(shape):
    array = np.random.default_rng(0).standard_normal(shape)
    figure = heatmap(array)
    Figure(figure)  # Plotly refuses a key or value that it does not know
    assert plotted(figure) == dict(np.ndenumerate(array))


def test_the_scale_is_centred_on_zero():
    trace = heatmap(np.array([1.0, 3]))["data"][0]
    assert (trace["zmin"], trace["zmax"]) == (-3, 3)


def test_nan_and_inf_are_written_out():
    figure = heatmap(np.array([np.nan, -np.inf, 1]))
    json.dumps(figure, allow_nan=False)
    assert figure["data"][1]["text"] == ["nan", "-inf"]


def test_numbers_show_only_while_they_fit():
    assert heatmap(np.array([[0.5, -12.34, 3e-9]]))["data"][0]["text"] == [["0.5", "-12.3", "3e-9"]]
    assert "text" not in heatmap(np.ones((28, 28)))["data"][0]


def test_a_large_array_is_shown_in_part():
    array = np.arange(64 * 64 * 64.0).reshape(64, 64, 64)
    figure = heatmap(array)
    assert 0 < len(plotted(figure)) < array.size
    assert all(array[index] == value for index, value in plotted(figure).items())
