"""Each row is what the readers of a lost host's slots say, and the verdict."""

import pytest

from reberth.events.slots import Health, SlotFault, SlotReading
from reberth.services.controller.storage.verdicts import judge

ADVANCES = {"advanced": True, "still_for": 1}
CASES = [
    ([], False, None),
    ([{"fault": SlotFault("torn", ""), "still_for": 99}], False, None),
    ([{"still_for": 14}], False, None),
    ([{"still_for": 15}], False, "dead"),
    ([{"still_for": 29}], True, None),
    ([{"still_for": 30}], True, "dead"),
    ([ADVANCES], False, "isolated"),
    ([{"advanced": True, "still_for": 29}], False, "isolated"),
    ([{"advanced": True, "still_for": 30}], True, "dead"),
    ([{"still_for": 99}, ADVANCES], False, "isolated"),
    ([{"still_for": 99}, ADVANCES | {"storage": "nas"}], False, "isolated"),
    ([{"still_for": 99}, {"storage": "nas"}], False, None),
    ([ADVANCES | {"health": Health(uplinks_down=True)}], False, "stranded"),
    ([ADVANCES | {"health": Health(quarantined=True)}], False, "quarantined"),
]


@pytest.mark.parametrize(("said", "was_alive", "expected"), CASES)
def test_verdict(said, was_alive, expected):
    readings = [SlotReading(**{"storage": "san", "host": "h1", "boot": 1} | each) for each in said]
    by_reader = {(each.storage, f"reader{n}"): each for n, each in enumerate(readings)}
    found = judge(by_reader, was_alive, host_timeout=30)
    assert (found and found.verdict) == expected
