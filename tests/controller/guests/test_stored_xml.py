"""Each definition is logged once, compressed, and everything else names it by its digest."""

import json
import zlib
from collections import Counter
from itertools import pairwise

import pytest
from msgspec.structs import replace

from reberth.events import chain, facts
from reberth.events.chain import GENESIS
from reberth.events.commands import Apply, Disarm, Remove
from reberth.events.errors import BadInput, ReberthError
from reberth.events.orders import Define, Protect, Survey, unpacked
from reberth.events.redis.server import Unavailable
from reberth.events.spec import HostSpec, PoolSpec, ResourceSpec
from reberth.events.stored_xml import MOST_BYTES, pack, unpack
from reberth.services.controller import engine
from reberth.services.controller.commands import written_xml
from reberth.services.controller.guests import start_gate
from reberth.services.controller.resources import pacing
from reberth.services.controller.turn import Turn
from reberth.services.projector import snapshot
from reberth.services.projector.definitions import current_spec
from reberth.services.projector.fold import fold, replay
from reberth.services.projector.publication import publication
from reberth.services.simulator.world.simulation import World
from reberth.services.simulator.world.store import MemoryStore
from tests.controller.commands.test_guarded_commands import Console
from tests.domains.samples import guest

MARK = b"<source file"


@pytest.fixture
def world():
    world = World()
    guests = {f"vm{n}": guest(f"vm{n}", host=f"h{n}") for n in range(2)}
    hosts = dict.fromkeys(("h0", "h1"), HostSpec(memory=10**6, cpus=1000))
    world.boot(PoolSpec(hosts=hosts, resources=guests))
    assert world.settle()
    return world


def answer(world, command):
    id = world.post(command)
    assert world.settle()
    return world.outcome(id)


def apply(world, flags=None, **resources):
    return answer(world, Apply(pool=PoolSpec(resources=resources), **flags or {}))


def logged(world, kind=facts.DefinitionStored):
    return [each for each in chain.decode_all(world.server.data.log) if isinstance(each, kind)]


def test_the_text_is_in_no_event_or_snapshot_and_comes_back_whole(world):
    state = world.recorder.state
    saved = snapshot.take(GENESIS, state)
    assert MARK not in b"".join([*world.server.data.log, saved.data, snapshot.encode(state)])
    assert snapshot.decode(saved.data, saved.definitions) == state
    assert snapshot.decode(snapshot.encode(state)) == state
    (domain,) = world.site.hosts["h0"].domains.values()
    assert current_spec(state, "vm0").xml == domain.persistent


def test_a_snapshot_whose_definitions_are_gone_is_refused(world):
    saved = snapshot.take(GENESIS, world.recorder.state)
    with pytest.raises(ReberthError, match="XML is missing"):
        snapshot.decode(saved.data, dict(list(saved.definitions.items())[1:]))


def test_a_change_beside_the_xml_stores_nothing_again(world):
    before = logged(world)
    assert apply(world, vm0=guest("vm0", priority=3)).changes == (
        "~ resource vm0: priority 0 -> 3",
    )
    assert logged(world) == before


def test_a_dry_run_and_a_refusal_store_nothing(world):
    before = logged(world)
    (change,) = apply(world, {"dry_run": True}, vm0=guest("vm0", disk="other")).changes
    assert "xml changed (" in change
    assert apply(world, new=guest("new", host="nowhere")).refused
    assert logged(world) == before


def test_two_guests_with_one_uuid_are_refused(world):
    twin = guest("vm0").xml.replace("<name>vm0", "<name>twin")
    assert "vm0" in apply(world, twin=ResourceSpec(xml=twin)).refused.message


@pytest.mark.parametrize(
    "packed", [b"junk", pack("<domain/>")[:-2], pack("<domain/>") + b"x", zlib.compress(b"\xff")]
)
def test_packed_xml_that_is_damaged_is_refused(world, packed):
    outcome = apply(world, {"packed_xml": {"new": packed}}, new=ResourceSpec())
    assert (outcome.refused.code, outcome.bad_input) == ("bad-xml", True)


def test_nothing_unpacks_beyond_the_limit():
    assert len(unpack(pack(" " * MOST_BYTES))) == MOST_BYTES
    with pytest.raises(BadInput, match="16 MiB"):
        unpack(pack(" " * (MOST_BYTES + 1)))


def test_a_password_in_packed_xml_stays_out_of_the_log(world):
    xml = guest("new").xml.replace("</devices>", "<graphics passwd='hunter2'/></devices>")
    assert apply(world, {"packed_xml": {"new": pack(xml)}}, new=ResourceSpec()).warnings
    texts = [unpack(each.packed) for each in logged(world) if each.resource == "new"]
    assert texts
    assert not any("hunter2" in text for text in texts)


def test_a_command_cannot_name_xml_by_its_digest(world):
    assert apply(world, vm0=world.recorder.state.spec.resources["vm1"]).refused.code == "bad-xml"


def test_definitions_that_nothing_uses_are_dropped_alike_by_every_reader(world):
    for number in range(10):
        assert not apply(world, vm0=guest("vm0", disk=f"disk{number}")).refused
    state = world.engine.state
    assert len(state.definitions) <= 4 < len(logged(world))
    assert "disk9" in current_spec(state, "vm0").xml
    assert not apply(world, vm0=guest("vm0", disk="disk0")).refused
    assert "disk0" in current_spec(state, "vm0").xml
    assert replay(logged(world, object)) == state
    answer(world, Remove(resources=("vm0", "vm1")))
    assert state.definitions == {}


@pytest.mark.parametrize("unpacks", [True, False])
def test_an_order_brings_the_xml_in_a_form_that_its_agent_reads(world, unpacks):
    events = logged(world, object)
    first = next(each for each in events if isinstance(each, facts.Ordered))
    state = replay(events[: first.position])
    host = state.hosts[first.host]
    host.machine = replace(host.machine, unpacks=unpacks)
    (order,) = publication(state, whole=True).orders[0].values()
    assert (bool(order.packed_xml), MARK.decode() in order.spec.xml) == (unpacks, not unpacks)
    if unpacks:
        with pytest.raises(BadInput, match="upgrade every worker"):
            unpacked(replace(order, packed_xml=b""))
    assert unpacked(order).spec == current_spec(state, first.resource)
    assert MARK.decode() in unpacked(order).spec.xml


def test_a_snapshot_that_holds_the_text_itself_opens(world):
    state = world.recorder.state
    stored = json.loads(snapshot.encode(state))
    del stored["state"]["definitions"]
    for name, spec in stored["state"]["spec"]["resources"].items():
        learned = stored["state"]["resources"][name]["definition"]
        spec["xml"] = unpack(state.definitions[spec.pop("stored_xml")["digest"]])
        learned["xml"] = spec["xml"].replace(".qcow2", ".overlay")
    opened = snapshot.decode(json.dumps(stored).encode())
    assert opened.spec == state.spec
    assert "vm1.overlay" in current_spec(opened, "vm1").xml


@pytest.mark.parametrize("hosts_first", [False, True])
def test_a_large_pool_is_taken_in_over_several_turns(monkeypatch, hosts_first):
    monkeypatch.setattr(written_xml, "AT_ONCE", 4)
    monkeypatch.setattr(pacing, "AT_ONCE", 4)
    monkeypatch.setattr(engine, "MOST_EVENTS", 4)
    seen_at_once, commit = [], MemoryStore.commit

    def counting(store, token, batch):
        seen_at_once.append(sum(b'"resource.seen"' in entry for entry in batch.entries))
        commit(store, token, batch)

    monkeypatch.setattr(MemoryStore, "commit", counting)
    world = World()
    hosts = {f"h{n}": HostSpec(memory=4096, cpus=64) for n in range(5)}
    running = {f"vm{n}": guest(f"vm{n}", host=f"h{n % 5}") for n in range(20)}
    guests = running | {f"new{n}": guest(f"new{n}") for n in range(8)}
    with monkeypatch.context() as patch:
        patch.setattr(world, "post", lambda _: None)
        world.boot(PoolSpec(hosts=hosts, resources=guests))
    world.clock.run(3)
    if hosts_first:
        answer(world, Apply(pool=PoolSpec(hosts=hosts), force=True))
    answer(world, Apply(pool=PoolSpec(hosts=hosts, resources=guests), force=True))

    declared, orders = logged(world, facts.PoolChanged)[-1], logged(world, facts.Ordered)
    assert len({each.at for each in logged(world) if each.position < declared.position}) == 7
    assert max(Counter(each.at for each in orders if each.op == "watch").values()) == 4
    assert 0 < max(seen_at_once) <= 8
    assert {each.resource for each in orders if each.op == "start"} == {*guests} - {*running}
    assert {each.state for each in world.status().resources.values()} == {"running"}


def test_the_room_goes_to_the_most_important_of_many_new_guests(world, monkeypatch):
    monkeypatch.setattr(pacing, "AT_ONCE", 2)
    huge = ResourceSpec(memory=900_000, ha="best-effort")
    apply(world, **{f"a{n}": huge for n in range(8)}, db=replace(huge, ha="restart"))
    assert world.status().resources["db"].state == "running"


def test_a_command_behind_a_cut_is_answered_though_redis_fails_at_the_cut(world, monkeypatch):
    turn, send = engine.Engine.turn, MemoryStore.send

    def failing_once(*_):
        monkeypatch.setattr(MemoryStore, "send", send)
        raise Unavailable("redis-unreachable", "Redis did not answer in time")

    def cut_once(self, now, inputs, caught_up):
        if not any(isinstance(each, Disarm) for each in inputs):
            return turn(self, now, inputs, caught_up)
        monkeypatch.setattr(engine.Engine, "turn", turn)
        monkeypatch.setattr(MemoryStore, "send", failing_once)
        return Turn(notices=[("h0", Survey())], unread=inputs)

    monkeypatch.setattr(engine.Engine, "turn", cut_once)
    assert answer(world, Disarm()).refused is None
    assert not world.recorder.state.armed


def test_a_log_that_holds_the_text_itself_leaves_nothing_unused():
    def applied(disk):
        return facts.PoolChanged(resources={"vm": guest("vm", disk=disk)})

    def learned(disk):
        xml = guest("vm", disk=disk).xml
        return facts.DefinitionLearned(resource="vm", host="h", domain="vm", uuid="", xml=xml)

    others = facts.PoolChanged(resources=dict.fromkeys("abcd", ResourceSpec()))
    state = replay([others, applied("1"), applied("2"), learned("3"), learned("4")])
    assert {*map(unpack, state.definitions.values())} == {guest("vm", disk=n).xml for n in "24"}


def test_a_guest_that_would_now_be_refused_does_not_hold_up_its_file():
    container = ResourceSpec(xml=guest("old").xml.replace("'kvm'", "'lxc'"), memory=64, cpus=1)
    console = Console()
    fold(console.state, facts.PoolChanged(position=2, resources={"old": container}))
    assert console.refusal(Apply(pool=PoolSpec(resources={"old": container}))) is None
    assert current_spec(console.state, "old") == container


def test_no_more_are_taken_in_while_their_orders_go_unanswered(monkeypatch):
    monkeypatch.setattr(pacing, "AT_ONCE", 2)
    world = World(workers=0)
    guests = {f"vm{n}": guest(f"vm{n}", host="h1") for n in range(30)}
    world.boot(PoolSpec(hosts={"h1": HostSpec(memory=65536, cpus=64)}, resources=guests))
    world.clock.run(pacing.PATIENCE - 1)
    assert 0 < len(logged(world, facts.Ordered)) <= 6
    world.clock.run(20 * pacing.PATIENCE)
    assert {each.resource for each in logged(world, facts.Ordered)} == {*guests}


def notices(monkeypatch, kind, lost=lambda host: False):
    sent, send = [], MemoryStore.send

    def noting(store, some):
        sent.extend((store._clock.now, host, each) for host, each in some if isinstance(each, kind))
        send(store, [(host, e) for host, e in some if not (isinstance(e, kind) and lost(host))])

    monkeypatch.setattr(MemoryStore, "send", noting)
    return sent


def test_a_guest_that_waits_for_its_turn_is_sent_no_xml_meanwhile(monkeypatch):
    monkeypatch.setattr(pacing, "AT_ONCE", 2)
    sent, world = notices(monkeypatch, Define), World(workers=0)
    guests = {f"vm{n}": guest(f"vm{n}", host="h1") for n in range(30)}
    world.boot(PoolSpec(hosts={"h1": HostSpec(memory=65536, cpus=64)}, resources=guests))
    world.clock.run(pacing.PATIENCE - 1)
    ordered = {each.resource for each in logged(world, facts.Ordered)}
    assert {each.resource for _, _, each in sent} == ordered != {*guests}
    world.clock.run(20 * pacing.PATIENCE)
    assert {each.resource for _, _, each in sent} == {*guests}


def test_start_gates_are_told_in_turns_and_a_deaf_one_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(start_gate, "MOST_AT_ONCE", 3)
    monkeypatch.setattr(start_gate, "PER_SECOND", 1)
    sent, world = notices(monkeypatch, Protect, lost=lambda host: host == "h0"), World()
    hosts = {f"h{n}": HostSpec(memory=4096, cpus=64) for n in range(4)}
    guests = {f"vm{n}": guest(f"vm{n}", host="h1") for n in range(3)}
    world.boot(PoolSpec(hosts=hosts, resources=guests))
    world.clock.run(20)
    times, told, _ = zip(*sent, strict=True)
    assert ({*told[:4]}, {*told[4:]}) == ({*hosts}, {"h0"})
    assert min(later - earlier for earlier, later in pairwise(times)) > 2.99


def test_a_start_gate_keeps_its_turn_when_the_list_changes(monkeypatch):
    monkeypatch.setattr(start_gate, "MOST_AT_ONCE", 1)
    monkeypatch.setattr(start_gate, "PER_SECOND", 0.5)
    sent, world = notices(monkeypatch, Protect, lost=lambda host: host == "h0"), World()
    hosts = {f"h{n}": HostSpec(memory=4096, cpus=64) for n in range(4)}
    world.boot(PoolSpec(hosts=hosts))
    world.clock.run(3)
    for number in range(20):
        world.post(Apply(pool=PoolSpec(resources={f"vm{number}": guest(f"vm{number}")})))
        world.clock.run(2)
    assert {host for _, host, _ in sent} == {*hosts}
