"""The network page, in Chromium."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from refimpl.training import Setup, Trainer
from refimpl.training.cases import bundled
from tests.support.uploads import MARKUP, small_onnx

expect.set_options(timeout=60_000)


def settle(page):
    page.wait_for_selector("main[aria-busy=false]")


def visit(page, query):
    page.goto(f"/network?{query}")
    settle(page)


def plotted(page, chart, trace):
    return page.locator(chart).evaluate(f"chart => chart.data[{trace}].y")


def cell(page, node, what):
    return page.locator(f'.line[data-node="{node}"] {what}')


def test_step_start_pause_reload_and_reset(page):
    visit(page, "model=two-heads")
    page.click("#step")
    trainer = Trainer(Setup.of("two-heads"), bundled())
    losses = [trainer.step()]
    expect(page.locator("#progress")).to_have_text(f"step 1, loss {losses[0]:.3g}")
    page.click("#start")
    expect(page.locator("#progress")).to_have_text(re.compile(r"step \d\d"))
    page.get_by_role("button", name="Pause").click()
    settle(page)
    shown = plotted(page, "#loss", 0)
    losses += [trainer.step() for _ in shown[1:]]
    assert shown == pytest.approx(losses, 1e-3)
    assert page.url.endswith(f"step={len(shown)}")
    page.reload()
    settle(page)
    assert plotted(page, "#loss", 0) == shown
    page.click("#reset")
    expect(page.locator("#progress")).to_have_text("step 0")


def test_the_initial_weights_make_gradients_vanish_or_explode(page):
    visit(page, "model=deep-tanh")
    growth = {}
    for init in ("small", "glorot", "large"):
        if init != "small":
            with page.expect_navigation():
                page.select_option("[name=init]", init)
            settle(page)
        sizes = plotted(page, "#depth", 1)
        growth[init] = np.log10(sizes[1] / sizes[-2])
        assert float(cell(page, "linear1", "[data-size=diff]").inner_text()) == pytest.approx(
            sizes[1], 0.06
        )
    assert growth["small"] < -5 < -1 < growth["glorot"] < 1 < growth["large"]
    assert int(cell(page, "tanh6", "[data-share=saturated]").inner_text()[:-1]) > 50


def test_a_planted_bug_is_found_and_its_node_opens_from_the_keyboard(page):
    visit(page, "model=lenet&fault=conv_flipped_dweight")
    cell(page, "conv2", "button").press("Enter")
    expect(page.locator("#node-verdict")).to_have_text("✗ FAIL")
    expect(page.locator("#report")).to_contain_text("likely cause: flipped")
    expect(cell(page, "loss", "[data-verdict]")).to_have_text("✓ pass")
    assert "node=conv2" in page.url
    page.locator("#open").press("Enter")
    expect(page.locator("h1")).to_have_text("Conv2d")
    expect(page.locator("#verdict")).to_contain_text("FAIL")


def test_an_uploaded_model_a_class_and_a_nan(page):
    def upload(content):
        file = {"name": MARKUP, "mimeType": "application/octet-stream", "buffer": content}
        page.set_input_files("#own-model", file)

    visit(page, "model=two-heads")
    upload(b"nonsense")
    expect(page.locator("#problem")).to_contain_text(f"{MARKUP}: it is damaged")
    with page.expect_navigation():
        upload(small_onnx(MARKUP).SerializeToString())
    settle(page)
    assert page.locator(".lines button").all_inner_texts() == ["x", "z", MARKUP, "y"]
    assert page.locator("[data-share=dead]").all_inner_texts() == ["", "", "50%", ""]
    expect(page.locator("#saliency-scale")).to_have_text("±0.0026")  # 2 / 784
    page.get_by_role("button", name="class 0").click()
    expect(page.locator("#saliency-scale")).to_have_text("±0.0013")
    with page.expect_navigation():
        upload(small_onnx(weight=(1, np.inf, 1, 1)).SerializeToString())
    expect(page.locator("#first-bad")).to_contain_text("in the weight w, at node z")
    expect(cell(page, "z", "[data-size=data]")).to_have_text("NaN")


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, "model=transformer")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
