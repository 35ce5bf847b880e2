import pytest

from gmmnet.fitting.table import reservoir


@pytest.fixture
def small_sample(monkeypatch):
    """A sample of 500 rows, so that a small table counts as a large one. Worker processes do not see this."""
    monkeypatch.setattr(reservoir, "SAMPLE_ROWS", 500)
