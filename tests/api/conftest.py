from pathlib import Path

import pytest

from reberth.events.steps import Tolerance
from reberth.services.api.tokens import Tokens
from tests import needs
from tests.api.browser import PHONE, chromium, opened
from tests.api.support import Story, bearer, serving, simulated


@pytest.fixture
def http(server):
    with serving(server) as client:
        yield client


@pytest.fixture
def tokens(link):
    return Tokens(link)


@pytest.fixture
def admin(tokens):
    return bearer(tokens.add("root", "admin"))


@pytest.fixture
def story(link):
    told = Story(link)
    told.pool({"h1": ["db1", "web1"], "h2": ["db2"]})
    told.lead()
    return told


@pytest.fixture(scope="session")
def troubled_log():
    return simulated(Path(__file__).with_name("troubled.toml"))


@pytest.fixture
def troubled(link, troubled_log):
    told = Story(link)
    told.append(troubled_log)
    told.lead(tolerance=Tolerance(1, 1, ("kvm1", "kvm2")))
    return told


@pytest.fixture(scope="module")
def browser():
    with chromium(needs.program("chromium")) as launched:
        yield launched


@pytest.fixture
def console(browser):
    with opened(browser) as made:
        yield made


@pytest.fixture
def phone(browser):
    with opened(browser, **PHONE) as made:
        yield made
