import pytest

from reberth.events.errors import BadInput
from reberth.services.simulator.scenarios.traces import read_trace

CLEAN = "time,resource,cpus\n0,a,1.5\n60,b,2\n"


@pytest.fixture
def read(tmp_path):
    def from_bytes(data):
        (tmp_path / "day.csv").write_bytes(data)
        return read_trace(tmp_path / "day.csv", {"a", "b"})

    return from_bytes


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", ";").encode(),
        CLEAN.replace(",", "\t").encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        b'60, "b", 2,\n\n# Earlier.\n0 ,a,1.5',
        b"CPUs,Note,Time,Resource\n1.5,x,0,a\n2,,60,b\n,,,\n",
    ],
)
def test_a_trace_as_people_save_it_reads_like_a_clean_one(read, data):
    assert read(data) == read(CLEAN.encode()) == [(0, "a", 1.5), (60, "b", 2)]


@pytest.mark.parametrize(
    "row", ["0,c,1", "0,a", "0;a;1", "0,a,1,5", "0,a,nan", "-1,a,1", "1e9,a,1"]
)
def test_a_bad_row_is_named(read, row):
    with pytest.raises(BadInput, match=r"day\.csv, line 4") as raised:
        read((CLEAN + row).encode())
    assert raised.value.code == "bad-trace"
