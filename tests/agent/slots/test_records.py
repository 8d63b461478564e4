import pytest

from reberth.events.slots import Health
from reberth.services.agent.slots import layout
from reberth.services.agent.slots.layout import SECTOR, Beat, Header, Poison, SlotError
from reberth.services.agent.slots.records import decode, encode

BEAT = Beat("m", 3, (2, 9), "n", Health(4, True, True))
STORED = [
    (0, Header("p"), "3791a2ae 00000000 001c", b'{"type":"header","pool":"p"}'),
    (
        8,
        BEAT,
        "6a2e0315 00000008 007f",
        b'{"type":"beat","identity":"m","boot":3,"count":[2,9],"nonce":"n",'
        b'"health":{"running":4,"uplinks_down":true,"quarantined":true}}',
    ),
    (12, Poison("m", 3), "75c999e4 0000000c 0029", b'{"type":"poison","identity":"m","boot":3}'),
]


def fault_of(sector, data):
    with pytest.raises(SlotError) as caught:
        decode(sector, bytes(data))
    return caught.value.fault.kind


@pytest.mark.parametrize(("sector", "record", "numbers", "text"), STORED)
def test_the_stored_format_stays(sector, record, numbers, text):
    stored = (b"Reberth1" + bytes.fromhex(numbers) + text).ljust(4096, b"\0")
    assert encode(sector, record) == stored
    assert decode(sector, stored) == record


def test_the_stored_places_stay():
    assert (layout.SIZE, layout.HEADER, layout.beat_sector(2)) == (64 * 2**20, 0, 16)
    assert [layout.poison_sector(2, boot) for boot in (1, 6, 7)] == [18, 23, 17]


def test_no_changed_byte_goes_unnoticed():
    for place in range(SECTOR):
        data = bytearray(encode(8, BEAT))
        data[place] ^= 1
        assert fault_of(8, data) == ("foreign" if place < 8 else "torn")


def test_a_misplaced_record_is_torn():
    assert fault_of(16, encode(8, BEAT)) == "torn"


def test_only_zeros_are_blank():
    assert decode(0, bytes(SECTOR)) is None
    assert fault_of(0, bytes(SECTOR - 1) + b"\1") == "foreign"


def test_a_record_never_reaches_past_512_bytes():
    large = Beat("m" * 128, 2**63, (2**63, 2**63), "n" * 64, Health(10**6, True, True))
    assert not any(encode(8, large)[512:])
    with pytest.raises(SlotError):
        encode(8, Beat("m" * 460, 1, (1, 1)))
