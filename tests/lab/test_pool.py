"""The whole product on real guests. Leaving a lab checks that no guest ever ran twice."""

import pytest

from reberth.events import facts
from tests.lab.pool import bmc_of, running_pool, start_agent

pytestmark = pytest.mark.lab


@pytest.fixture
def pool():
    with running_pool() as made:
        yield made


def hold_migration(pool, guest, source, target, switchover=False):
    """Begin a migration that goes no further until the source's throttle is lifted."""
    source.throttle_migrations()
    if switchover:  # With this much downtime allowed, QEMU pauses the guest and sends the rest.
        source.virsh("migrate-setmaxdowntime", guest.name, "2000000")
    pool.do("migrate", guest.name, target.name, "--detach")
    wanted = "paused (migrating)"
    for host in (target, source) if switchover else (target,):
        pool.until(lambda h=host: wanted in h.state_of(guest), f"a paused copy on {host.name}")


def test_a_host_that_is_cut_off_is_fenced_and_its_guests_run_elsewhere(pool):
    h1, h2, h3 = pool.hosts
    db, web, dns = pool.guest("db", h1), pool.guest("web", h2), pool.guest("dns", h3)
    pool.boot()
    pool.do("migrate", "web", "h1")
    pool.await_running(web, on=h1)
    h3.virsh("migrate", "--live", "--p2p", "--unsafe", "dns", h2.uri)
    pool.await_running(dns, on=h2)

    pool.apply(host_timeout=5)
    h1.cable("down")
    for guest in (db, web):
        assert pool.await_running(guest, boots=2) is not h1
    assert [(e.host, e.proof) for e in pool.events(facts.HostFenced)] == [("h1", "power-off")]

    pool.await_host(h1, "up")  # Switched on again, through its BMC.
    assert [(e.off, e.on) for e in pool.events(facts.ClaimEnded)] == [(True, False), (False, True)]
    assert h1.domains == []
    dns.await_ticks()


def test_with_a_broken_fence_device_nothing_starts_until_confirm_off(pool):
    h1 = pool.hosts[0]
    pool.lab.env["WRONG"] = "not-the-password"
    pool.file["hosts"]["h1"]["fence"] = [bmc_of(h1, "env:WRONG")]
    db = pool.guest("db", h1)
    pool.boot()
    pool.apply(host_timeout=5, fence_attempts=1)
    h1.cable("down")
    pool.await_alert("confirm-off")
    db.await_ticks()
    assert pool.status().hosts["h1"].state == "lost"

    h1.power("off")
    pool.do("confirm-off", "h1", "--yes")
    assert pool.await_running(db, boots=2) is not h1


def test_a_killed_guest_climbs_the_ladder_and_a_frozen_libvirtd_does_not(pool):
    h1, h2, _ = pool.hosts
    db = pool.guest("db", h1, ops={"monitor": {"max-fail-restart": 1, "interval": "1h"}})
    web = pool.guest("web", h2, ops={"monitor": {"max-fail-restart": 0, "interval": "1s"}})
    pool.boot()
    h2.signal_libvirtd("STOP")
    h1.signal_qemu(db, "KILL")
    pool.await_resource(web, state="unknown")
    pool.await_alert("libvirt")
    h2.signal_libvirtd("CONT")
    pool.await_running(web, on=h2)
    assert pool.status().resources["web"].failures == {}

    pool.await_running(db, on=h1, boots=2)
    h1.signal_qemu(db, "KILL")
    assert pool.await_running(db, boots=3) is not h1

    h2.virsh("send-key", "web", "KEY_Q", check=False)
    pool.await_resource(web, state="stopped", settled=True)
    assert (len(web.lives), pool.events(facts.HostFenced)) == (1, [])


def test_a_drain_moves_every_tier_without_losing_a_tick(pool):
    h1 = pool.hosts[0]
    guests = [pool.guest(f"{tier}-vm", h1, ha=tier) for tier in ("restart", "best-effort", "none")]
    pool.boot()
    pool.do("drain", "h1")
    assert h1.domains == []
    for guest in guests:
        pool.await_running(guest)


@pytest.mark.parametrize(("victim", "boots"), [("source", 2), ("destination", 1)])
def test_a_migration_that_loses_one_end_leaves_one_copy(pool, victim, boots):
    h1, h2, _ = pool.hosts
    db = pool.guest("db", h1, heavy=True)
    pool.boot()
    hold_migration(pool, db, h1, h2)
    dead = h1 if victim == "source" else h2
    dead.power("off")
    if victim == "destination":
        h1.throttle_migrations(False)
    pool.await_host(dead, "fenced")
    home = pool.await_running(db, boots=boots)
    assert [h for h in pool.hosts if h is not dead and "db" in h.domains] == [home]


def test_nothing_starts_while_a_switchover_drags_on(pool):
    h1, h2, h3 = pool.hosts
    db = pool.guest("db", h1, heavy=True)
    pool.boot()
    hold_migration(pool, db, h1, h2, switchover=True)
    for host in (h1, h2):
        host.kill_agent()
        start_agent(host)
    pool.until(lambda: len(pool.events(facts.AgentRestarted)) == 2, "both agents to be back")
    assert pool.status().resources["db"].state != "running"
    h1.throttle_migrations(False)
    pool.await_running(db, on=h2)
    assert h1.domains == h3.domains == []
