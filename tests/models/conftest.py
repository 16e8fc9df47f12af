import pytest


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    """Drawing a run's report would take most of these tests' time."""
    monkeypatch.setattr("cotlab.lab.experiments.write_outputs", lambda *_, **__: None)
