import json

import numpy as np
import pytest

import refimpl
from refimpl import layers


def settle(page):
    page.wait_for_selector("main[aria-busy=false]")


def visit(page, url):
    page.goto(url)
    settle(page)


def plotted(page, key):
    """The array that Plotly has really drawn in a panel."""
    panel = page.locator(f'[data-key="{key}"] .plot')
    assert panel.locator(".heatmaplayer image").count() == 1
    labels, values = panel.evaluate(
        "plot => [plot.data[0].customdata.flat(), plot.data[0].z.flat()]"
    )
    cells = {
        tuple(json.loads(label)): z
        for label, z in zip(labels, values, strict=True)
        if z is not None
    }
    array = np.full(np.max(list(cells), axis=0) + 1, np.nan)
    for index, value in cells.items():
        array[index] = value
    return array


def test_changing_an_option_plots_the_librarys_numbers(page):
    visit(page, "/")
    page.get_by_role("link", name="Open Conv2d").click()
    settle(page)
    assert plotted(page, "output.0").shape == (1, 2, 26, 26)

    page.get_by_label("stride", exact=True).fill("2x3")
    page.keyboard.press("Enter")
    settle(page)
    assert page.url.endswith("/layers/Conv2d?stride=2x3")
    inputs = [plotted(page, f"input.{i}") for i in range(3)]
    np.testing.assert_array_equal(inputs[0][0], refimpl.data.picture("boot")[:2])
    run = layers.Conv2d(stride=(2, 3)).forward(*inputs, backend="loops")
    np.testing.assert_allclose(plotted(page, "output.0"), run.output, atol=1e-12)
    for i, gradient in enumerate(run.backward(plotted(page, "grad_output.0"))):
        np.testing.assert_allclose(plotted(page, f"grad_input.{i}"), gradient, atol=1e-12)
        np.testing.assert_allclose(plotted(page, f"analytic.{i}"), gradient, atol=1e-12)
        np.testing.assert_allclose(plotted(page, f"numeric.{i}"), gradient, atol=1e-6)
        assert plotted(page, f"error.{i}").max() < 1e-6
    assert "PASS" in page.inner_text("#verdict")


def test_the_url_holds_the_state_through_reload_and_back(page):
    visit(page, "/layers/tanh?input=random")
    page.get_by_label("backend").select_option("loops")
    settle(page)
    page.get_by_label("seed").fill("7")
    page.keyboard.press("Tab")
    settle(page)
    page.reload()
    settle(page)
    assert "on loops" in page.inner_text(".forward h2")
    np.testing.assert_array_equal(plotted(page, "input.0"), layers.Tanh.example(7).inputs[0])

    page.go_back()
    page.wait_for_function("() => document.querySelector('[name=seed]').value === '0'")
    settle(page)
    np.testing.assert_array_equal(plotted(page, "input.0"), layers.Tanh.example(0).inputs[0])


def test_a_bad_option_is_explained_and_can_be_mended(page):
    visit(page, "/layers/AvgPool2d?input=random")
    padding = page.get_by_label("padding", exact=True)
    padding.fill("5")
    page.keyboard.press("Enter")
    settle(page)
    assert (
        "padding is 5, but must be less than kernel_size" in page.get_by_role("alert").inner_text()
    )
    assert padding.input_value() == "5"
    page.keyboard.press("Backspace")
    page.keyboard.type("1\n")
    settle(page)
    assert plotted(page, "output.0").shape == (1, 1, 3, 4)


def test_ties_paid_in_full_fail_on_a_real_picture(page):
    visit(page, "/layers/MaxPool2d")
    assert "PASS" in page.inner_text("#verdict")
    page.get_by_label("ties").select_option("all")
    settle(page)
    assert "FAIL" in page.inner_text("#verdict")
    assert "likely cause: ties" in page.inner_text("#check")


def test_the_crf_shows_each_iteration(page):
    visit(page, "/layers/MultiStageCRF?iterations=3")
    page.get_by_text("Saved: ").click()
    page.wait_for_selector('[data-key="saved.messages"] image')
    np.testing.assert_array_equal(plotted(page, "saved.scores")[3], plotted(page, "output.0"))


@pytest.mark.parametrize("url", ["/", "/layers/LSTM?input=random"])
def test_nothing_spills_off_a_phone(page, url):
    page.set_viewport_size({"width": 375, "height": 700})
    visit(page, url)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
