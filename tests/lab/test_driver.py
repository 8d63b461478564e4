"""Real agents and real libvirt, with the test in the controller's place."""

import shlex
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from reberth.events.orders import Describe, DisableAutostart, Inspection
from reberth.events.redis.connection import RedisConnection
from reberth.events.reports import Described, Domain, Heartbeat, Inspected, Redefined
from reberth.events.spec import OpSpec, ResourceSpec
from reberth.services.agent.drivers.sessions import Session
from reberth.services.domains.identity import uuid_in
from reberth.services.onboarding import reach
from reberth.services.supervisor.children import reberth
from tests.agent.orderer import Orderer
from tests.lab.lab import Lab, lives_in
from tests.lab.pool import start_agent, start_redis

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def rig():
    with Lab(hosts=2) as lab, RedisConnection(start_redis(lab), timeout=60) as link:
        for host in lab.hosts:
            start_agent(host)
        agents = [Orderer(link, host.name) for host in lab.hosts]
        for agent in agents:
            await_sight(agent)
        (h1, h2), (a1, a2) = lab.hosts, agents
        yield SimpleNamespace(lab=lab, h1=h1, h2=h2, a1=a1, a2=a2, link=link)


def await_sight(agent):
    return agent.await_inventory(lambda inventory: not inventory.machine.blind)


def spec_of(guest, **timeouts):
    """Its monitors are an hour apart, so whatever is noticed is noticed without them."""
    ops = {op: OpSpec(timeout=seconds) for op, seconds in timeouts.items()}
    return ResourceSpec(xml=guest.xml, ops=ops | {"monitor": OpSpec(interval=3600)})


def settle(agent, op, guest, spec=None, **fields):
    """As the controller does, order it again if a starved libvirt was too slow to answer."""

    def answered():
        seen = agent.do(op, guest.name, spec or spec_of(guest), **fields)
        return seen.result != "unreachable" and seen

    return agent.until(answered, f"libvirt to take `{op}`")


def started(rig, name, **kind):
    guest = rig.lab.guest(name, **kind)
    seen = settle(rig.a1, "start", guest)
    assert (seen.state, seen.result) == ("running", "ok"), seen
    if not kind.get("deaf"):
        guest.await_ticks()
    return guest


def to_h2(rig):
    return {"peer": "h2", "uri": rig.h2.uri, "unsafe": True}


def test_the_counter_gives_away_a_second_copy(rig):
    guest = rig.lab.guest("twin")
    rig.lab.guests.remove(guest)
    rig.h1.virsh("create", guest.file)
    guest.await_ticks()
    rig.h2.virsh("create", guest.file)
    with pytest.raises(AssertionError, match="ran twice"):
        rig.a1.until(lambda: not guest.lives)
    for host in rig.lab.hosts:
        host.virsh("destroy", guest.uuid)
    assert lives_in("00000001\n00000002\n000000000001\n00000002\n000") == [2, 2]


def test_a_domain_with_a_number_for_a_name_starts_migrates_and_stops(rig):
    guest = started(rig, "1")
    seen = settle(rig.a1, "migrate", guest, **to_h2(rig))
    assert (seen.state, seen.result, seen.cause) == ("stopped", "ok", "migrated")
    assert settle(rig.a2, "watch", guest, peer="h1").state == "running"
    guest.await_ticks()
    assert settle(rig.a2, "stop", guest).result == "ok"
    assert "1" not in rig.h1.domains + rig.h2.domains
    assert "reason=shutdown" in (rig.h2.directory / "log/libvirt/qemu/1.log").read_text()


def test_a_guest_that_ignores_its_power_button_is_destroyed(rig):
    guest = started(rig, "deaf", deaf=True)
    seen = settle(rig.a1, "stop", guest, spec_of(guest, stop=1.5))
    assert (seen.state, seen.result) == ("stopped", "ok")
    assert "reason=destroyed" in (rig.h1.directory / "log/libvirt/qemu/deaf.log").read_text()


def test_a_broken_definition_fails_to_start_and_stops_all_the_same(rig):
    guest = rig.lab.guest("broken")
    spec = ResourceSpec(xml=guest.xml.replace("broken.img", "missing.img"))
    seen = settle(rig.a1, "start", guest, spec)
    assert (seen.state, seen.result) == ("stopped", "failed")
    assert "missing.img" in seen.message
    assert settle(rig.a1, "stop", guest, replace(spec, xml="<oops")).result == "ok"


@pytest.mark.parametrize(
    ("deed", "cause", "failures"),
    [
        ("KILL", "crashed", 1),
        ("TERM", "crashed", 1),
        ("P", "crashed", 1),
        ("Q", "guest-shutdown", 0),
    ],
)
def test_a_shutdown_from_inside_is_told_from_a_crash(rig, deed, cause, failures):
    guest = started(rig, f"ends-{deed}")
    if deed in "PQ":
        rig.h1.virsh("send-key", guest.name, f"KEY_{deed}", check=False)
    else:
        rig.h1.signal_qemu(guest, deed)
    seen = rig.a1.await_seen(guest.name, state="stopped")
    assert (seen.cause, min(seen.failures, 1)) == (cause, failures)


def test_a_migration_past_its_timeout_is_aborted(rig):
    guest = started(rig, "slow", heavy=True)
    rig.h1.throttle_migrations()
    try:
        seen = settle(rig.a1, "migrate", guest, spec_of(guest, migrate=1), **to_h2(rig))
        assert (seen.result, seen.message) == ("failed", "it did not migrate in 1 s")
    finally:
        rig.h1.throttle_migrations(False)
    assert settle(rig.a1, "watch", guest).state == "running"
    rig.a2.until(lambda: "slow" not in rig.h2.domains)
    guest.await_ticks()
    settle(rig.a1, "stop", guest)


def test_a_watch_waits_for_a_migration_that_outlived_its_agent(rig):
    guest = started(rig, "orphan", heavy=True)
    incarnation = await_sight(rig.a1).incarnation
    rig.h1.throttle_migrations()
    try:
        migration = rig.a1.order("migrate", "orphan", spec_of(guest), **to_h2(rig))
        rig.a1.until(lambda: any("orphan" in h.progress for h in rig.a1.reports(Heartbeat)))
        rig.a2.until(lambda: "migrating" in rig.h2.state_of(guest))
        assert settle(rig.a2, "watch", guest).state == "incoming"
        rig.h1.kill_agent()
        client = Session.read(rig.h1.directory / "lib/reberth/boot-1/orphan.errand")
        rig.h1.run("sh", "-c", f"kill -9 {client.pid}")
        start_agent(rig.h1)
        rig.a1.await_incarnation(incarnation + 1)
        assert rig.a1.result("orphan", migration).result == "interrupted"
        watch = rig.a1.order("watch", "orphan", spec_of(guest))
        rig.a1.survey()
        guest.await_ticks()
    finally:
        rig.h1.throttle_migrations(False)
    assert rig.a1.result("orphan", watch).state != "running"
    rig.a1.await_seen("orphan", state="stopped")
    rig.a2.await_seen("orphan", state="running")
    guest.await_ticks()
    settle(rig.a2, "stop", guest)


def test_a_frozen_libvirtd_means_unknown_and_counts_no_failure(rig):
    guest = started(rig, "chilly")
    rig.h1.signal_libvirtd("STOP")
    try:
        rig.a1.survey()
        assert "libvirt" in rig.a1.await_inventory().machine.blind
        seen = rig.a1.do("stop", "chilly", spec_of(guest))
        assert (seen.state, seen.result) == ("unknown", "unreachable")
    finally:
        rig.h1.signal_libvirtd("CONT")
    rig.a1.await_seen("chilly", state="running", failures=0)
    guest.await_ticks()
    settle(rig.a1, "stop", guest)


def test_a_frozen_libvirtd_hides_neither_a_process_nor_a_start_that_has_none_yet(rig):
    here, elsewhere, late = (rig.lab.guest(name) for name in ("here", "elsewhere", "late"))
    hook, held = "/etc/libvirt/hooks/qemu.d/zz-hold", rig.lab.directory / "held"
    hold = f'#!/bin/sh\n[ "$1 $2" != "late prepare" ] || {{ touch {held}; kill -STOP $PPID; }}\n'
    rig.h2.virsh(f"create {elsewhere.file}")
    rig.h1.virsh(f"create {here.file}")
    rig.h1.run("sh", "-c", f"printf %s {shlex.quote(hold)} >{hook}; chmod +x {hook}")
    rig.h1.spawn(f"exec virsh create {late.file}")
    rig.a1.until(held.exists)
    try:
        rig.a1.survey()
        inventory = rig.a1.await_inventory(lambda each: each.machine.still_seen)
        assert inventory.machine.unseen == []
        assert {name: each.uuid for name, each in inventory.others.items()} == {
            "here": uuid_in(here.xml),
            "late": uuid_in(late.xml),
        }
        assert rig.h1.run("sh", "-c", "ls /run/reberth-starting").stdout.split() == [
            uuid_in(late.xml)
        ]
    finally:
        rig.h1.signal_libvirtd("CONT")
    late.await_ticks()
    rig.h1.run("sh", "-c", f"rm {hook}")
    rig.h1.virsh("destroy here; destroy late")
    rig.h2.virsh("destroy elsewhere")
    await_sight(rig.a1)


def test_a_domain_that_ends_while_libvirtd_is_down_has_vanished(rig):
    guest = started(rig, "unseen")
    rig.h1.signal_libvirtd("KILL")
    rig.a1.await_seen("unseen", state="unknown")
    rig.h1.signal_qemu(guest, "KILL")
    rig.h1.spawn("exec libvirtd --listen --pid-file /run/libvirtd.pid")
    seen = rig.a1.await_seen("unseen", state="stopped")
    assert seen.cause in ("vanished", "crashed")  # The new libvirtd may yet send an event.
    await_sight(rig.a1)


def test_a_persistent_domain_is_adopted_followed_and_forgotten(rig):
    guest, agent = rig.lab.guest("old"), rig.a2
    rig.h2.virsh(f"define {guest.file}; autostart old; start old")
    running = Domain(32, 1, uuid=guest.uuid, disk=str(guest.file.with_suffix(".img")))
    inventory = agent.await_inventory(lambda i: i.others.get("old") == running)
    assert inventory.machine.hazards == {"old": ("autostart",)}
    agent.send(DisableAutostart(boot=inventory.boot, domains=("old",)))
    agent.await_inventory(lambda inventory: not inventory.machine.hazards)

    assert settle(agent, "watch", guest).state == "running"
    agent.await_inventory(lambda inventory: "old" not in inventory.others)
    agent.survey()
    guest.file.write_text(guest.xml.replace(">32<", ">64<"))
    rig.h2.virsh("define", guest.file)
    agent.until(lambda: any(r.summary and r.summary.memory == 64 for r in agent.reports(Redefined)))
    agent.send(Describe(uuid=guest.uuid))
    (described,) = agent.until(lambda: agent.reports(Described))
    assert "<memory unit='KiB'>65536<" in described.definition.xml

    guest.await_ticks()
    for boots, spec in ((2, ResourceSpec(xml=described.definition.xml)), (3, ResourceSpec())):
        assert settle(agent, "stop", guest).state == "stopped"
        assert settle(agent, "start", guest, spec).result == "ok"
        guest.await_ticks(boots)
    settle(agent, "forget", guest, ResourceSpec())
    agent.await_inventory(lambda inventory: "old" in inventory.others)
    guest.await_ticks(3)
    rig.h2.virsh("destroy old; undefine old")


def test_an_inspection_names_what_a_host_lacks(rig):
    guest = started(rig, "needy")
    extras = (
        "<interface type='bridge'><source bridge='br9'/></interface>"
        "<interface type='network'><source network='lan'/></interface></devices>"
        "<cpu mode='custom'><model>Icelake-Server</model></cpu>"
    )
    needy = guest.xml.replace("needy.img", "gone.img").replace("</devices>", extras)
    wanted = {"fine": guest.xml, "needy": needy, "odd": guest.xml.replace("'pc'", "'pc-9000'")}
    questions = reach.questions(wanted)

    def answer():
        asked = len(rig.a1.reports(Inspected))
        rig.a1.send(Inspection(id="q", describe=True, needs=questions.needs))
        (inspected,) = rig.a1.until(lambda: rig.a1.reports(Inspected)[asked:])
        return not inspected.error and inspected

    inspected = rig.a1.until(answer)
    shared = rig.lab.directory / "shared"
    assert f"<uuid>{guest.uuid}</uuid>" in inspected.domains["needy"]
    assert inspected.local["needy"] == (f"local disk {shared}/needy.img",)
    lacks = [f"disk {shared}/gone.img", "bridge br9", "network lan", "CPU model Icelake-Server"]
    found = {
        vm: [what for key in keys for what in inspected.lacks[key]]
        for vm, keys in questions.keys.items()
    }
    assert found["needy"] == lacks
    assert "pc-9000" in found["odd"][0]
    assert found["fine"] == []
    settle(rig.a1, "stop", guest)


def test_on_a_full_disk_an_agent_restarts_says_so_and_acts_on_nothing(rig):
    agent, spec = Orderer(rig.link, "small"), ResourceSpec("process", command=("sleep", "600"))
    flags = ("--host=small", "--drivers=process", "--state-dir=/run/small")
    script = f"echo $$ >/run/small.pid; exec {shlex.join(reberth('agent', *flags))}"
    rig.h2.run("sh", "-c", "mkdir /run/small && mount -t tmpfs -o size=64k tmpfs /run/small")
    rig.h2.spawn(script)
    agent.do("start", "job", spec)
    agent.do("watch", "job", spec)
    rig.h2.signal("/run/small.pid", "KILL")
    rig.h2.run("flock", "/run/small/stamp.json", "sh", "-c", "rm -f /run/small/*/*.new")
    rig.h2.run("sh", "-c", "cat /dev/zero >/run/small/filler", check=False)
    rig.h2.spawn(script)
    agent.await_incarnation(2)
    stop = agent.order("stop", "job", spec)
    inventory = agent.await_inventory(lambda inventory: inventory.machine.blind)
    assert "No space left" in inventory.machine.blind["process"]
    agent.survey(full=True)
    assert agent.await_inventory().resources["job"].state == "running"
    rig.h2.run("rm", "/run/small/filler")
    assert agent.result("job", stop).state == "stopped"
