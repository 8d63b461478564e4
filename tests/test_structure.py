"""The rules of docs/architecture.md that a type checker cannot hold us to."""

import ast
import re
from pathlib import Path
from typing import get_args

import pytest

from reberth.events.commands import Command
from reberth.events.drivers import DRIVERS, Driver
from reberth.events.facts import Event
from reberth.events.jobs import JobKind
from reberth.events.plan_kinds import PLAN_KINDS, PlanKind
from reberth.events.proofs import PROOFS, Proof
from reberth.services.controller.commands import HANDLERS
from reberth.services.controller.leader_state import LeaderState
from reberth.services.controller.timers import Clock
from reberth.services.projector.fold import FOLDS
from reberth.workers.jobs.table import JOBS

SERVICES = Path(__file__).parent.parent / "services"
CONTROLLER = sorted((SERVICES / "controller").rglob("*.py"))
PROJECTOR = sorted((SERVICES / "projector").rglob("*.py"))
TABLES = {
    "commands": (Command, HANDLERS),
    "events": (Event, FOLDS),
    "jobs": (JobKind, JOBS),
    "drivers": (Driver, DRIVERS),
    "proofs": (Proof, PROOFS),
    "plans": (PlanKind, PLAN_KINDS),
}


@pytest.mark.parametrize("name", TABLES)
def test_every_kind_has_its_entry(name):
    kinds, table = TABLES[name]
    assert set(get_args(kinds)) == set(table)


def test_each_part_of_the_leaders_state_is_used_by_its_owner_alone():
    users = {
        (part, path.stem)
        for path in CONTROLLER
        for part in re.findall(r"ctx\.leader\.(\w+)", path.read_text())
    }
    assert users == {(part, part) for part in vars(LeaderState(Clock()))}


def test_the_controller_and_the_projector_name_no_driver():
    def names_one(path):
        source = path.read_text()
        constants = {n.value for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Constant)}
        return "libvirt" in source.lower() or not constants.isdisjoint(DRIVERS)

    assert [path.name for path in CONTROLLER + PROJECTOR if names_one(path)] == []
