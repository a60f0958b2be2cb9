"""How many calls and how much time a check may take."""

import pytest
import torch
from torch import nn

import refimpl
from refimpl import check_torch
from refimpl.gradcheck import clock
from tests.support import kernels_in_torch as K


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_many_inputs_share_one_budget():
    model, calls = nn.Sequential(*(nn.Linear(24, 24) for _ in range(12))), []
    model.register_forward_hook(lambda *_: calls.append(None))
    report = check_torch(model, [torch.randn(8, 24)])
    assert (report.verdict, report.sampled) == ("pass", True), report
    assert len(calls) < 12 * 600  # fewer than it has weights, and each in full would take two


def test_a_long_check_tells_of_its_progress_and_keeps_to_its_time(monkeypatch, capsys):
    now = iter(range(10**6))
    monkeypatch.setattr(clock.time, "monotonic", lambda: next(now) / 10)
    report = check_torch(torch.sin, [K.randn(500)], seconds=15)
    assert (report.verdict, report.reason) == (
        "inconclusive",
        refimpl.gradcheck.procedure.OUT_OF_TIME.obstacle,
    )
    assert capsys.readouterr().err.startswith("refimpl: ")
    report = check_torch(torch.sin, [K.randn(500)], seconds=100)
    assert (report.verdict, report.sampled) == ("pass", True)
