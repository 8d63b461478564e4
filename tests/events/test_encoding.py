import pytest

from reberth.events.support.encoding import NotText, decode

TEXT = "one\r\ncaf\u00e9 \u010a \U0001f600\n"


@pytest.mark.parametrize(
    "saved",
    [TEXT.encode(), *(f"\ufeff{TEXT}".encode(e) for e in ("utf-8", "utf-16-le", "utf-16-be"))],
)
def test_text_reads_the_same_however_it_was_saved(saved):
    assert decode(saved) == TEXT


@pytest.mark.parametrize(
    ("saved", "line"),
    [
        (b"one\ncaf\xe9\n", 2),
        (b"\xef\xbb\xbf\n\n\xe9", 3),
        (TEXT.encode("utf-16") + b"x", 3),
        (f"{TEXT}\ud800x".encode("utf-16", "surrogatepass"), 3),
        ("plain".encode("utf-16-le"), 1),
        ("plain".encode("utf-32"), 1),
    ],
)
def test_bad_bytes_are_refused_with_their_line(saved, line):
    with pytest.raises(NotText) as caught:
        decode(saved)
    assert caught.value.line == line
