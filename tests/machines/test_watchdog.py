"""A pool that fences by watchdog alone, on real kernels and real NFS. Run with -s for the times."""

import time

import pytest

from reberth.events.facts import HostFenced
from tests.machines.machines import PATIENCE, address
from tests.machines.pool import WATCHDOG_TIMEOUT, running_pool
from tests.machines.storage import SHARE, STORAGE_NETWORK
from tests.waiting import until

pytestmark = [pytest.mark.machines, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def shared_pool(site):
    with running_pool(site) as made:
        yield made


@pytest.fixture
def pool(shared_pool):
    for host in shared_pool.hosts:
        host.watchdog_resets.clear()
    yield shared_pool
    shared_pool.clear()


class Stopwatch:
    def __init__(self):
        self._began = time.time()

    def note(self, what, at=None):
        print(f"{(at or time.time()) - self._began:6.1f} s  {what}")


def wait(condition, what):
    return until(condition, what, PATIENCE, pause=0.5)


def watchdog_of(host):
    return host.run("cat /sys/class/watchdog/watchdog0/state").stdout.strip()


def is_cut_off(host):
    return "reberth_quarantine" in host.run("nft list tables").stdout


def outlast_the_watchdog(pool):
    time.sleep(3 * WATCHDOG_TIMEOUT)  # No event announces what does not happen.
    assert [host.watchdog_resets for host in pool.hosts] == [[], []]


def await_fenced(pool, host):
    pool.until(lambda status: status.hosts[host.name].state == "fenced", "the proof")
    assert pool.events(HostFenced)[-1].proof == "watchdog"


def test_stopping_the_agent_and_disarming_reset_nothing(pool):
    m1, _ = pool.hosts
    guest = pool.protect("planned", m1)
    assert watchdog_of(m1) == "active"
    clock = Stopwatch()
    m1.run("systemctl stop reberth-agent")
    clock.note("the agent has stopped")
    assert watchdog_of(m1) == "inactive"
    outlast_the_watchdog(pool)
    assert pool.client.status().hosts["m1"].watchdog == "released"
    m1.run("systemctl start reberth-agent")
    pool.await_guarded()
    wait(lambda: watchdog_of(m1) == "active", "it to be armed again")

    clock = Stopwatch()
    pool.do("disarm")
    clock.note("disarmed")
    assert [watchdog_of(host) for host in pool.hosts] == ["inactive", "inactive"]
    for host in pool.hosts:
        host.cable("down")
    time.sleep(35)  # Its lease and its slot run out.
    outlast_the_watchdog(pool)
    assert not is_cut_off(m1)
    guest.await_ticks(boots=1)
    for host in pool.hosts:
        host.cable("up")
    pool.do("arm", "--yes")


def test_after_a_switch_has_failed_the_guests_resume_with_their_memory(pool):
    m1, _ = pool.hosts
    guest = pool.protect("resumed", m1)
    clock = Stopwatch()
    for host in pool.hosts:
        host.cable("down")
    guest.write(m1, 1)
    wait(lambda: is_cut_off(m1), "the quarantine")
    clock.note("in quarantine")
    counted = guest.lives
    outlast_the_watchdog(pool)
    assert guest.lives == counted and not guest.has_written(1)

    clock = Stopwatch()
    for host in pool.hosts:
        host.cable("up")
    guest.await_ticks(boots=1)
    clock.note("the guest counts on")
    wait(lambda: guest.has_written(1), "its write")
    clock.note("its write has landed")
    pool.await_guarded()
    outlast_the_watchdog(pool)
    pool.await_running(guest, m1, boots=1)


def test_no_write_of_a_host_that_was_counted_as_off_lands_late(pool):
    m1, m2 = pool.hosts
    server = pool.site["nfs"]
    guest = pool.protect("recovered", m1, locked=False)
    # The same image by a path that no guest uses, and so is not cut.
    source = f"[{address(server.number, STORAGE_NETWORK, ipv6=True)}]:{SHARE}"
    m1.run(f"mkdir -p /srv/uncut && mount -o vers=3,nolock {source} /srv/uncut")
    uncut = "/srv/uncut/recovered.img"
    m1.spawn(
        f"exec 3<>{uncut}; touch /run/opened; until [ -e /run/go ]; do sleep .5; done; "
        "printf W | dd bs=4096 seek=2 conv=sync,notrunc,fsync >&3"
    )
    wait(lambda: m1.run("test -e /run/opened", check=False).returncode == 0, "the open file")

    clock = Stopwatch()
    m1.cable("down")
    guest.write(m1, 1)
    m1.run("touch /run/go")
    wait(lambda: is_cut_off(m1), "the quarantine")
    clock.note("in quarantine")
    await_fenced(pool, m1)
    clock.note("counted as off")
    pool.await_running(guest, m2, boots=2)
    clock.note("the guest counts on m2")

    assert not guest.has_written(2)
    m1.cable("up", [STORAGE_NETWORK])
    m1.run("nft flush ruleset")  # As a firewall does that is reloaded with the network.
    wait(lambda: guest.has_written(2), "the late write by the path that is not cut")
    outlast_the_watchdog(pool)
    assert not guest.has_written(1)

    clock = Stopwatch()
    m1.cable("up")
    clock.note("reset, after it was heard again", *wait(lambda: m1.watchdog_resets, "the reset"))
    m1.await_boot()
    pool.await_guarded()
    assert not guest.has_written(1)
    pool.await_running(guest, m2, boots=2)


def test_a_hung_kernel_is_recovered_with_no_bmc(pool):
    m1, m2 = pool.hosts
    guest = pool.protect("hung", m2)
    m2.hang()
    clock = Stopwatch()
    clock.note("reset", *wait(lambda: m2.watchdog_resets, "the reset"))
    m2.power_off()  # A real server takes minutes to boot, so its return must not be what helps.
    await_fenced(pool, m2)
    clock.note("counted as off")
    pool.await_running(guest, m1, boots=2)
    clock.note("the guest counts on m1")
    assert m1.watchdog_resets == []
    m2.power_on()


def test_the_guest_of_a_host_that_alone_lost_its_storage_is_recovered(pool):
    m1, m2 = pool.hosts
    guest = pool.protect("starved", m1, cache="writeback")
    clock = Stopwatch()
    m1.cable("down", [STORAGE_NETWORK])
    guest.write(m1, 1)
    pool.await_running(guest, m2, boots=2)
    clock.note("the guest counts on m2")
    m1.cable("up")
    m1.run(f"date >{SHARE}/heard && sync")
    pool.await_guarded()
    assert not guest.has_written(1)
    assert m1.watchdog_resets == []


@pytest.mark.parametrize("killed_first", [False, True])
def test_storage_that_returns_just_after_a_discard_keeps_no_lock(pool, killed_first):
    m1, _ = pool.hosts
    guest = pool.protect(f"unlocked{killed_first:d}", m1, cache="writeback")
    m1.cable("down", [STORAGE_NETWORK])
    guest.write(m1, 1)
    if killed_first:
        m1.run("until pgrep -f 'lock_keeper[.]py'; do sleep .5; done")
        m1.run(f"kill -KILL $(cat /run/libvirt/qemu/{guest.name}.pid)")
    discarding = "ls /run/reberth-held/discard_*"
    m1.run(f"until {discarding}; do sleep .2; done; while {discarding}; do sleep .2; done")
    m1.cable("up")
    clock = Stopwatch()
    guest.await_ticks(boots=2)
    clock.note("the guest counts again")
    m1.run(f"date >{SHARE}/heard && sync")
    assert not guest.has_written(1)
    m1.run("while pgrep -f 'lock_keeper[.]py'; do sleep .5; done")
