import pytest


@pytest.fixture
def with_report():
    """A test that takes this gets its runs' tables and report, which take most of a small run's time."""


@pytest.fixture(autouse=True)
def no_report(request, monkeypatch):
    if "with_report" not in request.fixturenames:
        monkeypatch.setattr("cotlab.lab.experiments.write_outputs", lambda *_: None)
