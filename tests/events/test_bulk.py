"""Large wrong input is refused with little work."""

import difflib

import pytest

from reberth.events import posting
from reberth.events.errors import BadInput
from reberth.events.support import bulk
from reberth.events.support.text import suggestion
from reberth.services.poolfile import source


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(bulk, "MOST_VALUES", 50)


@pytest.mark.parametrize("junk", ["[" + "{}," * 99 + "{}]", "a = 1\n" * 99, "# it's\n" + "[" * 99])
def test_too_many_values_are_refused_unparsed(junk):
    for read in (lambda: source.decode(junk, "file"), lambda: posting.parse_lines(junk.encode())):
        with pytest.raises(BadInput) as refusal:
            read()
        assert refusal.value.code == "too-large"


@pytest.mark.parametrize(
    "form", ['a = "\\"{}"', "a = '{}'", "a = '''\n'{}'''", 'a = """\n"{}"""', "a = 1 # {}"]
)
def test_text_and_comments_are_not_values(form):
    assert list(source.decode(form.format("=,[" * 99), "file")) == ["a"]


@pytest.mark.parametrize("typo", ["wbe-04217", "web-04217x", "xweb-04217", "web_04217"])
def test_a_suggestion_among_many_names_compares_few(typo, monkeypatch):
    compared, compare = [], difflib.get_close_matches
    monkeypatch.setattr(
        difflib,
        "get_close_matches",
        lambda w, known, n: compared.extend(known) or compare(w, known, n),
    )
    assert "web-04217" in suggestion(typo, [f"web-{n:05}" for n in range(20_000)])
    assert len(compared) < 100
