import pytest

from reberth.services.api.tokens import Tokens
from tests.api.support import Story, bearer, serving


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
