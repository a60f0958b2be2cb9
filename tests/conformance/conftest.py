import pytest

from tests.support.backends import draw_only_small_cases


@pytest.fixture
def small_cases(monkeypatch):
    draw_only_small_cases(monkeypatch)
