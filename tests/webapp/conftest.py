import pytest
from fastapi.testclient import TestClient

from webapp import create_app


@pytest.fixture(scope="session")
def app():
    return create_app()


@pytest.fixture(scope="session")
def client(app):
    with TestClient(app) as client:
        yield client


@pytest.fixture
def stranger(app):
    """Another visitor of the same server."""
    return TestClient(app)
