"""Linux guests that burn CPU, on hosts of one CPU each. It waits out a whole window of load."""

import os

import pytest

from reberth.events.facts import PlanMade
from reberth.events.load import WINDOW
from tests import needs
from tests.lab.linux import LinuxGuest
from tests.waiting import until

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.timeout(900)]

# The lab's hosts share a kernel, so each is shown a processor of its own that does nothing else.
ONE_CPU = "cpu  0 0 0 0 0 0 0 0 0 0\ncpu0 0 0 0 0 0 0 0 0 0 0\n"


def pin(guest, host):
    cpu = sorted(os.sched_getaffinity(0))[host.number - 1]
    host.run("sh", "-c", f"taskset -apc {cpu} $(cat /run/libvirt/qemu/{guest.name}.pid)")


def test_two_guests_that_burn_cpu_are_parted(pool):
    if len(os.sched_getaffinity(0)) < 2:
        needs.lacking("two CPUs")
    h1, h2 = pool.hosts
    (pool.lab.directory / "stat").write_text(ONE_CPU)
    for host in pool.hosts:
        host.run("mount", "--bind", pool.lab.directory / "stat", "/proc/stat")
    guests = {name: LinuxGuest(pool.lab, name) for name in ("one", "two")}
    for guest in guests.values():
        guest.rewrite("quiet ", "quiet burn ")
        pool.protect(guest, h1)
    for guest in guests.values():
        pin(guest, h1)

    [advice] = until(lambda: pool.status().vitals.advice, "the advice", 3 * WINDOW, pause=1)
    shared = pool.status().vitals.load["h1"].guests
    assert all(each.cpu < 0.6 and each.wait > 0.3 for each in shared.values())
    print(pool.do("status").stdout)

    pool.apply(balance="auto")
    plans = pool.until(lambda: [each for each in pool.events(PlanMade) if each.advice], "the plan")
    mover = guests[plans[0].steps[0].resource]
    pool.await_running(mover, on=h2, boots=1)
    pin(mover, h2)
    assert advice.to == "h2" and "demand on h1" in pool.do("why", mover.name).stdout

    def parted():
        vitals = pool.status().vitals
        now = {n: each for load in vitals.load.values() for n, each in load.guests.items()}
        faster = all(name in now and now[name].cpu > 1.4 * shared[name].cpu for name in guests)
        return faster and not vitals.advice and now

    print(shared, pool.until(parted, "each to have a CPU"), sep="\n")
    assert len([each for each in pool.events(PlanMade) if each.advice]) == 1
