import pytest

from reberth.workers import claimants


@pytest.fixture
def no_strangers(monkeypatch):
    """Other tests start browsers and daemons that hide their environments, as a suspect would."""
    monkeypatch.setattr(claimants, "_hidden_since", lambda born: False)
