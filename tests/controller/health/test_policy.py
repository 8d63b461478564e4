"""The faults of a slot that no scenario step brings about."""

import pytest

from reberth.events.slots import SlotFault
from reberth.services.controller.health.policy import Tally, with_storage

ALONE, MOST, NOBODY, UNHEARD = Tally(1, 2, 2), Tally(2, 1, 1), Tally(0, 0, 0), Tally(1, 2, 0)


@pytest.mark.parametrize(
    ("was", "kind", "tally", "standing"),
    [
        ("failing", "missing", ALONE, "lost"),  # It was unmounted here.
        ("failing", "missing", MOST, "well"),  # Somebody has deleted the slots.
        ("failing", "torn", ALONE, "well"),
        ("failing", "unreadable", UNHEARD, "failing"),
        ("lost", "unreadable", MOST, "shared"),
        ("unknown", "unreadable", NOBODY, "unknown"),  # It is declared wrongly.
        ("absent", "unreadable", ALONE, "absent"),  # This host lacks a permission.
    ],
)
def test_a_fault_that_has_lasted(was, kind, tally, standing):
    assert with_storage(was, SlotFault(kind, ""), tally, overdue=True) == standing
