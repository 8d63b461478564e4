"""Each row is the evidence on a host that fell silent at 0 s, the time now, and the verdict."""

from itertools import product

import pytest

from reberth.events.spec import Settings
from reberth.services.controller.fencing.policy import (
    Cause,
    Evidence,
    Fence,
    Hold,
    Reason,
    Wait,
    is_mass_failure,
    verdict,
)

SETTINGS = Settings(agent_grace=300)
SILENT = Evidence(silent_since=0, patience=10)
CASES = [
    ({}, 9.9, Wait(10)),
    ({}, 10, Fence(Cause.SILENT)),
    ({"patience": 30}, 29, Wait(30)),
    ({"reads_off": True}, 3, Fence(Cause.READS_OFF)),
    ({"in_maintenance": True}, 999, Hold(Reason.MAINTENANCE)),
    ({"site_down": True, "reads_off": True}, 999, Hold(Reason.SITE_DOWN)),
    ({"in_maintenance": True, "reads_off": True}, 999, Hold(Reason.MAINTENANCE)),
    ({"contested": True}, 999, Hold(Reason.CONTESTED)),
    ({"contested": True, "reads_off": True}, 999, Hold(Reason.CONTESTED)),
    ({"slot": "isolated"}, 999, Hold(Reason.ISOLATED)),
    ({"slot": "isolated", "slot_unread": True}, 999, Hold(Reason.WAS_ISOLATED)),
    ({"slot": "awaited"}, 39, Wait(40)),
    ({"slot": "awaited"}, 40, Fence(Cause.SILENT)),
    ({"slot": "dead"}, 10, Fence(Cause.SILENT)),
    ({"slot": "dead", "second_opinion": "alive"}, 10, Hold(Reason.STILL_ANSWERS)),
    ({"slot": "stranded", "second_opinion": "alive"}, 10, Fence(Cause.SILENT)),
    ({"slot": "quarantined", "mass_failure": True}, 999, Hold(Reason.MASS_FAILURE)),
    ({"agent_left": True}, 299, Hold(Reason.AGENT_STOPPED, 300)),
    ({"agent_left": True}, 300, Fence(Cause.SILENT)),
    ({"agent_left": True, "reads_off": True}, 3, Fence(Cause.READS_OFF)),
    ({"mass_failure": True}, 999, Hold(Reason.MASS_FAILURE)),
    ({"mass_failure": True, "reads_off": True}, 3, Fence(Cause.READS_OFF)),
    ({"grace_until": 80}, 79, Wait(80)),
    ({"grace_until": 80}, 80, Fence(Cause.SILENT)),
    ({"can_be_fenced": False}, 999, Hold(Reason.NO_FENCE_DEVICE)),
    ({"second_opinion": "alive"}, 999, Hold(Reason.STILL_ANSWERS)),
    ({"second_opinion": "awaited"}, 39, Wait()),
    ({"second_opinion": "awaited"}, 41, Hold(Reason.NO_OPINION)),
    ({"second_opinion": "dead"}, 9, Wait(10)),
    ({"second_opinion": "dead"}, 10, Fence(Cause.SILENT)),
    ({"armed": False}, 10, Hold(Reason.NOT_ARMED)),
    ({"armed": False, "reads_off": True}, 3, Hold(Reason.NOT_ARMED)),
    ({"armed": False, "second_opinion": "alive"}, 10, Hold(Reason.STILL_ANSWERS)),
    ({"booting": True}, 899, Hold(Reason.BOOTING, 900)),
    ({"booting": True}, 900, Fence(Cause.SILENT)),
    ({"booting": True, "reads_off": True}, 3, Fence(Cause.READS_OFF)),
    ({"retry_at": 60}, 59, Hold(Reason.FENCE_FAILED, 60)),
    ({"retry_at": 60, "second_opinion": "awaited"}, 59, Hold(Reason.FENCE_FAILED, 60)),
    ({"retry_at": 60, "second_opinion": "awaited"}, 60, Hold(Reason.NO_OPINION)),
    ({"retry_at": 60}, 60, Fence(Cause.SILENT)),
    ({"retry_at": 60, "reads_off": True}, 59, Fence(Cause.READS_OFF)),
]


@pytest.mark.parametrize(("evidence", "now", "expected"), CASES)
def test_the_verdict(evidence, now, expected):
    found = verdict(SILENT._replace(**evidence), SETTINGS, now)
    assert (type(found), found) == (type(expected), expected)


def test_the_table_shows_every_cause_and_reason():
    shown = {expected[0] for _, _, expected in CASES if not isinstance(expected, Wait)}
    assert shown == {*Cause, *Reason}


def test_any_one_objection_spares_a_host_that_may_be_on():
    objections = {
        "in_maintenance": True,
        "contested": True,
        "agent_left": True,
        "mass_failure": True,
        "can_be_fenced": False,
        "second_opinion": "alive",
        "armed": False,
        "retry_at": 200,
        "booting": True,
    }
    for raised in product((False, True), repeat=len(objections)):
        chosen = {
            key: value for (key, value), on in zip(objections.items(), raised, strict=True) if on
        }
        assert isinstance(verdict(SILENT._replace(**chosen), SETTINGS, 100), Fence) == (not chosen)


@pytest.mark.parametrize(
    ("silent", "in_service", "any_heard", "expected"),
    [(1, 2, True, False), (2, 5, True, False), (2, 4, True, True), (1, 1, False, True)],
)
def test_what_counts_as_a_mass_failure(silent, in_service, any_heard, expected):
    assert is_mass_failure(silent, in_service, any_heard) is expected
