"""Each row changes the evidence on a host that has only just been waited out."""

import pytest
from msgspec.structs import replace

from reberth.events import watchdog_timing
from reberth.events.slots import Health, SlotFault, SlotReading
from reberth.events.spec import Settings
from reberth.services.controller.fencing.watchdog_proof import Awaited, Evidence, awaited

PROVEN = Evidence(timeout=8, validity=33, unrenewed_for=54, revoked_for=21)
POISONED = SlotReading("san", "h1", 1, still_for=54, poisoned_for=21)


def slot(**changes):
    return {"slots": {"san": [replace(POISONED, **changes)]}}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        (slot(), None),
        ({"timeout": None}, Awaited.ARMING),
        (slot(health=Health(disclaimed=True)), Awaited.ARMING),
        ({"timeout": 9}, Awaited.TIME),
        ({"unsure": True}, Awaited.VOUCHERS),
        ({"revoked_for": None}, Awaited.REMEMBERING),
        ({"revoked_for": 20.9, "unrenewed_for": 999}, Awaited.TIME),
        ({"unrenewed_for": 53.9, "revoked_for": 50}, Awaited.TIME),
        ({"slots": {"san": []}}, Awaited.POISON),
        ({"slots": {"san": [POISONED], "nas": []}}, Awaited.POISON),
        (slot(poisoned_for=None), Awaited.POISON),
        (slot(fault=SlotFault("torn", "")), Awaited.POISON),
        (slot(poisoned_for=20.9), Awaited.TIME),
        (slot(still_for=53.9), Awaited.TIME),
        (
            {"slots": {"san": [POISONED, replace(POISONED, advanced=True, still_for=1)]}},
            Awaited.TIME,
        ),
    ],
)
def test_what_a_proof_waits_for(changes, expected):
    assert awaited(PROVEN._replace(**changes)) == expected


@pytest.mark.parametrize("heartbeat", [0.1, 1, 10])
@pytest.mark.parametrize("timeout", [20, 30, 600])
@pytest.mark.parametrize("lease", [20, 30, 90])
def test_a_host_rides_out_any_silence_that_the_pool_allows(heartbeat, timeout, lease):
    settings = Settings(heartbeat=heartbeat, host_timeout=timeout, watchdog_lease=lease)
    left = watchdog_timing.validity(settings) - watchdog_timing.interval(settings)
    assert left > max(timeout, lease)
