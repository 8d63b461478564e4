import pytest

from reberth.events.errors import BadInput
from reberth.services.poolfile.keys import HOST, SETTINGS

BANDWIDTH, ADDRESS = SETTINGS.kinds["migration_bandwidth"], HOST.kinds["migration_address"]


@pytest.mark.parametrize(("written", "mib"), [("500MiB/s", 500), ("1G", 1024), (80, 80), (0, 0)])
def test_a_bandwidth_is_a_size_a_second(written, mib):
    assert BANDWIDTH.parse(written) == BANDWIDTH.parse(BANDWIDTH.write(mib)) == mib


@pytest.mark.parametrize("written", ["10Gb", "10Gb/s", "1Gbit", "100Mbps", "fast", -1])
def test_bits_are_not_taken_for_bytes(written):
    with pytest.raises(BadInput):
        BANDWIDTH.parse(written)


@pytest.mark.parametrize("written", ["10.9.0.1", "fd00::1", "kvm1-migration.example.org"])
def test_an_address_is_kept_as_written(written):
    assert ADDRESS.parse(written) == written


@pytest.mark.parametrize("written", ["10.9.0.0/24", "10.9.0.1:49152", "10.9.0.256", "tcp://a", ""])
def test_what_is_not_one_address_is_refused(written):
    with pytest.raises(BadInput):
        ADDRESS.parse(written)
