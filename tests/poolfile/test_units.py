from datetime import UTC, date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reberth.events.errors import BadInput
from reberth.events.support.text import timestamp
from reberth.events.support.units import parse_duration, parse_size, parse_time, valid_name

seeded = settings(derandomize=True, deadline=None, database=None)
NEW_YEAR = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    "written",
    [2048, 2048.0, "2048", "2G", "2g", "2 GiB", "2GB", "2Gi", " 2048 MB ", "2_048M", "2097152KiB"],
)
def test_spellings_of_a_size(written):
    assert parse_size(written) == 2048


def test_sizes_round_up_to_a_whole_mib():
    assert [parse_size(size) for size in ("1.5G", "1025K", "1 byte", "0")] == [1536, 2, 1, 0]


@pytest.mark.parametrize(
    "written",
    ["", "G", "-1G", -1, "2 gallons", "1,5G", "2G 3M", True, None, [], float("nan"), 2**36, "9P"],
)
def test_what_is_no_size(written):
    with pytest.raises(BadInput) as refusal:
        parse_size(written)
    assert refusal.value.code == "bad-size"


@pytest.mark.parametrize(
    "written",
    [5400, "5400", "5400s", "90m", "90 MIN", "1.5h", "1h30m", "1 hour, 30 minutes", "PT1H30M"],
)
def test_spellings_of_a_duration(written):
    assert parse_duration(written) == 5400


@pytest.mark.parametrize(
    "written", ["", "s", "-1s", "1h30", "1 fortnight", "P1M", "PT", "1,5s", False, float("inf")]
)
def test_what_is_no_duration(written):
    with pytest.raises(BadInput):
        parse_duration(written)


@pytest.mark.parametrize(
    "written",
    [
        NEW_YEAR,
        "2030-01-01T00:00:00Z",
        "2030-01-01t00:00:00z",
        "2030-01-01 00:00 UTC",
        "2030-01-01T02:00:00+02:00",
        "2029-12-31T19:00:00.000000000-05:00",
    ],
)
def test_spellings_of_a_time(written):
    assert parse_time(written) == NEW_YEAR.timestamp()


@pytest.mark.parametrize(
    "written", ["2030-01-01T00:00:00", "2030-01-01", date(2030, 1, 1), datetime(2030, 1, 1)]
)
def test_a_missing_zone_is_not_guessed(written):
    with pytest.raises(BadInput, match="no time zone; write 2030-01-01T00:00:00Z"):
        parse_time(written)


def test_names():
    assert valid_name("vm:101") == "vm:101"
    for name in ("", "a b", "a/b", "a\n", "é", "x" * 129, 7):
        with pytest.raises(BadInput):
            valid_name(name)


@seeded
@given(st.integers(0, 253402300799_999))
def test_a_printed_time_reads_back(milliseconds):
    printed = timestamp(milliseconds // 1000 + milliseconds % 1000 / 1000 + 0.0002)
    assert round(parse_time(printed) * 1000) == milliseconds


@seeded
@given(st.text("0123456789.:-+_, TZPGiBMshdµ\x1b٣") | st.text() | st.floats() | st.integers())
def test_anything_is_read_or_refused_in_printable_words(value):
    for parse in (parse_size, parse_duration, parse_time):
        try:
            assert parse(value) >= 0
        except BadInput as refusal:
            assert refusal.message.isprintable()
