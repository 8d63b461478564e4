"""A Linux guest goes through every change in a random order, and never loses a synced count.

REBERTH_LAB_SEEDS="3 4 5" runs other orders.
"""

import os
from random import Random

import pytest

from tests.lab.linux import LinuxGuest

pytestmark = pytest.mark.lab

HOSTS = 3
SEEDS = [int(seed) for seed in os.environ.get("REBERTH_LAB_SEEDS", "1 2").split()]


class Story:
    """What was done to the guest, and so what must be true of it now."""

    def __init__(self, pool, seed):
        self.pool, self.random = pool, Random(seed)
        self.guest = LinuxGuest(pool.lab, f"seed{seed}")
        self.host = self.random.choice(pool.hosts)
        self.boots = 1
        self.domain = self.guest.name
        self.description = ""
        self.top = self.guest.disk
        self.snapshots, self.live_disks = set(), set()
        pool.protect(self.guest, self.host)

    def check(self):
        pool, guest = self.pool, self.guest
        host = self.host = pool.await_running(guest, on=self.host, boots=self.boots)
        pool.await_defined(guest, on=host)
        assert host.domains == [self.domain]
        assert host.disks_of(guest)["vda"] == self.top
        pool.until(lambda: self.description in host.definition_of(guest), "the last edit")
        pool.until(lambda: self.snapshots <= host.snapshots_of(guest), "every snapshot")

    def another_host(self):
        return self.random.choice([host for host in self.pool.hosts if host is not self.host])

    def snapshot(self, label):
        """It does not wait for the pool to learn of it."""
        self.top = self.guest.snapshot(self.host, label)
        self.snapshots.add(label)

    # An edit or a new disk leaves no trace that another host could find, so these wait.

    def edit(self, label):
        self.description = f"edited at {label}"
        self.host.virsh("desc", self.guest.uuid, "--config", self.description)
        self.pool.await_learnt(self.guest, self.description)

    def plug(self, label, flag="--persistent"):
        self.pool.await_learnt_disk(self.guest.plug(self.host, label, flag))
        self.guest.await_disk(label)

    def plug_live(self, label):
        self.plug(label, "--live")
        self.live_disks.add(label)

    def migrate(self, _):
        self.host = self.another_host()
        self.pool.do("migrate", self.guest.name, self.host.name)

    def migrate_by_hand(self, _):
        while self.snapshots:  # libvirt migrates no domain that has any.
            self.host.virsh("snapshot-delete", "--metadata", self.guest.uuid, self.snapshots.pop())
        source, self.host = self.host, self.another_host()
        flags = self.random.choice(["", "--persistent", "--persistent --undefinesource"])
        source.migrate(self.guest, self.host, *flags.split())

    def stop_and_start(self, _):
        self.pool.do("stop", self.guest.name, "--yes")
        self.start()

    def rename(self, label):
        self.pool.shut_down(self.guest, self.host)
        self.domain = f"{self.guest.name}-{label}"
        self.host.virsh("domrename", self.guest.uuid, self.domain)
        self.start()

    def start(self):
        self.guest.unplugged |= self.live_disks
        self.boots += 1
        if self.random.choice(["hand", "reberth"]) == "hand":
            self.host.virsh("start", self.guest.uuid)
        else:
            self.pool.do("start", self.guest.name)
            self.host = None

    def power_cut(self, _):
        """The host returns once the guest runs elsewhere, or is blocked for want of that host."""
        dead, self.host = self.host, None
        dead.power("off")
        self.boots += 1
        self.pool.await_host(dead, "fenced")

        def decided():
            view = self.pool.status().resources[self.guest.name]
            return view.state == "blocked" or (view.state == "running" and view.host != dead.name)

        self.pool.until(decided, "a failover or a block")
        self.pool.revive(dead)

    def unseen_snapshot_and_power_cut(self, label):
        self.host.disable_agent()
        self.snapshot(label)
        self.guest.await_ticks(self.boots)
        self.power_cut(label)


STEPS = (
    Story.snapshot,
    Story.edit,
    Story.plug,
    Story.plug_live,
    Story.migrate,
    Story.migrate_by_hand,
    Story.stop_and_start,
    Story.rename,
    Story.power_cut,
    Story.unseen_snapshot_and_power_cut,
)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_order_of_changes_loses_a_count_or_runs_the_guest_twice(pool, seed):
    story = Story(pool, seed)
    for number, step in enumerate(story.random.sample(STEPS, len(STEPS)), 1):
        print(f"step {number}: {step.__name__} on {story.host.name}")
        step(story, f"step{number}")
        story.check()
