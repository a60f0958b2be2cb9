"""The views that suit each kind of array, and the page on a projector and on a phone."""

import numpy as np
import pytest

from refimpl import layers
from tests.support.chromium import PROJECTOR, drawn, figure, marked, visit


def parts(page, section):
    return page.locator(f"#{section} figure").evaluate_all(
        "figures => figures.map(({grid}) => [...grid.values])"
    )


def test_an_image_is_a_grid_of_its_channels(page):
    visit(page, "/layers/Conv2d")
    centre = figure(page, "input.1").evaluate(
        "({grid}) => [[0, 0, 0, 0], [0, 1, 0, 0], [1, 0, 0, 0]].map(index => grid.centreOf(index))"
    )
    first, next_channel, next_filter = np.array(centre)
    assert np.sign([next_channel - first, next_filter - first]).tolist() == [[1, 0], [0, 1]]


def test_an_activation_has_its_curve_and_its_slope(page):
    visit(page, "/layers/Sigmoid")
    page.wait_for_selector('[data-key="curve-slope"] .scatterlayer')
    (t, y), (_, slope), (cells, _) = (
        page.locator(f'[data-key="{key}"] .plot').evaluate(
            "(p, n) => [p.data[n].x, p.data[n].y]", n
        )
        for key, n in (("curve", 0), ("curve-slope", 0), ("curve", 1))
    )
    sigmoid = 1 / (1 + np.exp(-np.array(t)))
    np.testing.assert_allclose([y, slope], [sigmoid, sigmoid * (1 - sigmoid)])
    np.testing.assert_array_equal(cells, drawn(page, "input.0").ravel())


def test_a_ragged_batch_is_cut_at_its_boundaries(page):
    visit(page, "/layers/SequenceMax?input=random&edit=starts=[0,2,2,8]")
    x = drawn(page, "input.0")
    assert parts(page, "sequences") == [x[:2].ravel().tolist(), [], x[2:].ravel().tolist()]
    rule = figure(page, "input.0").evaluate(
        """({grid}) => [...grid.canvas.getContext("2d").getImageData(
          1, grid.centreOf([2, 0])[1] - grid.tiling.cell / 2, 1, 1).data]"""
    )
    assert rule == [194, 87, 12, 255]


def test_heatmaps_have_their_peaks_ringed(page):
    visit(page, "/layers/HeatmapLoss")
    target = layers.HeatmapLoss.example().inputs[1]
    np.testing.assert_array_equal(marked(page, "input.1", "p"), target == 1)
    for _, _, row, column in np.argwhere(target == 1):
        assert f"row {row}, column {column}" in page.inner_text("#peaks")


def test_the_crf_shows_each_iteration(page):
    visit(page, "/layers/MultiStageCRF?input=random&iterations=3")
    scores = drawn(page, "saved.scores")
    np.testing.assert_array_equal(scores[3], drawn(page, "output.0"))
    assert parts(page, "iterations") == scores[:, 0].argmax(axis=1).reshape(4, -1).tolist()


def test_both_passes_and_the_lit_line_fit_on_a_projector(page):
    visit(page, "/layers/Conv2d")
    for selector in ("#passes .backward", "#loops .lit", ".total"):
        box = page.locator(selector).bounding_box()
        assert 0 < box["y"] < box["y"] + box["height"] <= PROJECTOR["height"], selector


@pytest.mark.parametrize(
    "url", ["/", "/layers/LSTM?input=random&tab=slope", "/layers/Conv2d?puzzle=1"]
)
def test_nothing_spills_off_a_phone(page, url):
    page.set_viewport_size({"width": 375, "height": 700})
    visit(page, url)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
