"""Commands put straight to the engine, for what a scenario cannot set up or see."""

import pytest
from msgspec.structs import replace

from reberth.events import commands
from reberth.events.orders import DisableAutostart, Inspection, Need
from reberth.events.reports import Inventory, Machine, Seen
from reberth.events.spec import HostSpec, PoolSpec, ResourceSpec, RuleSpec, Settings
from reberth.services.controller.engine import Engine
from reberth.services.controller.turn import BackgroundResult, Elected, Heard, Now, ServerChecked
from reberth.services.projector.state import State
from reberth.services.projector.views import exported

XML = "<domain><name>db</name><memory unit='MiB'>512</memory><vcpu>1</vcpu></domain>"
POOL = PoolSpec(
    Settings(mode="observe"),
    {"h1": HostSpec(), "h2": HostSpec()},
    {"db": ResourceSpec(xml=XML), "web": ResourceSpec(state="stopped", after=("db",))},
    {"apart": RuleSpec("apart", ("db", "web"))},
)


class Console:
    def __init__(self):
        self.state = State()
        self.notices = []
        self._engine = Engine(self.state, "token")
        self.send(Elected("leader", "server"))

    def send(self, item):
        inputs, outcomes = [item], []
        while inputs:
            turn = self._engine.turn(Now(0.0, 1.9e9), inputs)
            inputs = [BackgroundResult(each.id, each.work()) for each in turn.background]
            outcomes += turn.outcomes
            self.notices += turn.notices
        return outcomes[0] if outcomes else None

    def refusal(self, command):
        refused = self.send(command).refused
        return refused and refused.code

    def join(self, host, hazards=None, **resources):
        machine = Machine(drivers=("libvirt",), hazards=hazards or {})
        stamp = {"boot": 1, "incarnation": 1, "seq": 1, "revision": 1, "position": 0}
        names = {"boot_id": host, "identity": host}
        self.send(Heard(host, Inventory(**stamp, **names, machine=machine, resources=resources)))


@pytest.fixture
def console():
    console = Console()
    assert console.refusal(commands.Apply(pool=POOL)) is None
    return console


def test_applying_the_export_changes_nothing(console):
    console.join("h2", db=Seen("running"))
    assert console.send(commands.Apply(pool=exported(console.state), prune=True)).changes == ()


def test_a_mode_state_or_xml_that_is_left_out_keeps_its_live_value(console):
    bare = {"db": ResourceSpec(), "web": ResourceSpec(after=("db",))}
    outcome = console.send(commands.Apply(pool=replace(POOL, settings=Settings(), resources=bare)))
    assert (outcome.refused, outcome.changes) == (None, ())
    assert (console.state.mode, console.state.resources["web"].wanted) == ("observe", "stopped")


def test_only_prune_removes_and_a_dry_run_only_tells(console):
    smaller = PoolSpec(POOL.settings, POOL.hosts, {"db": POOL.resources["db"]})
    assert console.send(commands.Apply(pool=smaller)).changes == ()
    outcome = console.send(commands.Apply(pool=smaller, prune=True, dry_run=True))
    assert outcome.changes == ("- resource web", "- rule apart")
    assert "web" in console.state.resources
    console.send(commands.Apply(pool=smaller, prune=True))
    assert list(console.state.resources) == ["db"]


def test_a_removed_resource_leaves_rules_and_start_orders(console):
    console.send(commands.Remove(resources=("db",)))
    assert console.state.spec.rules["apart"].resources == ("web",)
    assert console.state.spec.resources["web"].after == ()
    console.send(commands.Remove(resources=("web",)))
    assert console.state.spec.rules == {}


def test_a_held_resource_cannot_become_another_domain(console):
    console.join("h1", db=Seen("running"))
    renamed = replace(POOL, resources=POOL.resources | {"db": ResourceSpec(domain="other")})
    assert console.refusal(commands.Apply(pool=renamed, force=True)) == "resource-busy"


def test_arming_waits_for_autostart_to_be_turned_off(console):
    console.join("h1", {"db": ("autostart",), "stranger": ("autostart", "managed-save")})
    armed = commands.Apply(pool=replace(POOL, settings=Settings(mode="armed")))
    assert console.refusal(commands.Arm()) == console.refusal(armed) == "autostart"
    assert console.refusal(commands.Arm(disable_autostart=True)) is None
    assert ("h1", DisableAutostart(boot=1, domains=("db",))) in console.notices
    assert console.state.armed


def test_arming_is_refused_with_a_managed_save_image_or_an_unfit_server(console):
    console.join("h1", {"db": ("managed-save",)})
    assert console.refusal(commands.Arm(disable_autostart=True)) == "managed-save"
    console.send(ServerChecked(("appendonly is off",)))
    assert console.refusal(commands.Arm()) == "unfit-server"
    assert not console.state.armed


def test_an_undeclared_host_can_be_inspected(console):
    needs = {"0": Need("bridge", ("br0",))}
    console.send(commands.Inspect(id="ask", hosts=("new",), needs=needs))
    assert ("new", Inspection(id="ask", needs=needs)) in console.notices


def test_what_a_host_lacks_is_kept_until_that_host_is_asked_again(console):
    console.send(commands.SetReach(lacks={"db": {"h1": "a disk", "h2": "a network"}}))
    console.send(commands.SetReach(lacks={"db": {"h1": None}}))
    assert console.state.resources["db"].lacks == {"h2": "a network"}
    assert console.refusal(commands.SetReach(lacks={"db": {"h9": None}})) == "unknown-host"
