"""Each host is a directory, which the agent's own code looks into."""

from random import Random

import msgspec
import pytest

from reberth.events.orders import Need
from reberth.events.reports import Inspected
from reberth.services.agent.drivers.libvirt import lacks
from reberth.services.onboarding import inquiry

STAMP = {"id": "q", "boot": 1, "incarnation": 1, "seq": 1, "revision": 1}
LAYOUTS = ["vms/vm{n}.img", "vms/{n}/disk-0.qcow2", "vms/[a*]/é {n}"]


class Pool:
    def __init__(self, folder, layout, vms):
        self.folder, self.mount = folder, folder / "mount"
        self.files = [layout.format(n=n) for n in range(vms)]
        self.needs = {file: Need("disk", (f"{self.mount}/{file}",)) for file in self.files}
        self.mounts, self.sent, self.rounds = {}, 0, 0
        self.answers = lambda host: True

    def storage(self, hosts, without=()):
        for file in set(self.files).difference(without):
            (path := self.folder / hosts[0] / file).parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        self.mounts |= dict.fromkeys(hosts, self.folder / hosts[0])

    def ask(self, questions):
        self.rounds += 1
        replies = {}
        for question in questions:
            for host in filter(self.answers, question.hosts):
                self.mount.unlink(missing_ok=True)
                self.mount.symlink_to(self.mounts[host])
                replies[host] = Inspected(**STAMP, lacks=lacks.answers(None, question.needs))
                self.sent += len(msgspec.json.encode([question.needs, replies[host]]))
        return replies

    def check(self):
        sound = inquiry.check(self.ask, list(self.mounts), self.needs).sound
        return {host: set(answer.lacks) for host, answer in sound.items()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_is_sent_grows_with_the_sum_of_hosts_and_vms(tmp_path, layout):
    sent = []
    for hosts, vms in ((5, 50), (50, 500)):
        pool = Pool(tmp_path / str(vms + 1000), layout, vms)
        pool.storage([f"h{n}" for n in range(hosts)])
        assert pool.check() == {host: set() for host in pool.mounts}
        sent.append(pool.sent)
    assert sent[1] < 11 * sent[0]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_host_is_found_to_lack_just_what_it_does(tmp_path, layout):
    pool, dice, expected = Pool(tmp_path, layout, 20), Random(layout), {}
    for hosts, missing in (("abc", 0), ("de", 1), ("fg", 1), ("h", 3), ("ij", 20)):
        pool.storage(hosts, without := set(dice.sample(pool.files, missing)))
        expected |= dict.fromkeys(hosts, without)
    pool.storage("kl", pool.files[:1])
    (dangling := tmp_path / "k" / pool.files[0]).parent.mkdir(exist_ok=True)
    dangling.symlink_to("nothing")
    assert pool.check() == expected | {host: {pool.files[0]} for host in "kl"}


def test_a_listing_that_has_changed_speaks_for_no_other_host(tmp_path):
    pool = Pool(tmp_path, LAYOUTS[0], 10)
    pool.storage("a", ["vms/vm3.img"])
    pool.storage("b", ["vms/vm3.img"])
    pool.answers = lambda host: pool.rounds < 2 or not (tmp_path / "a/vms/vm3.img").touch()
    assert pool.check() == {"a": set(), "b": {"vms/vm3.img"}}


def test_a_host_that_falls_silent_is_not_passed_and_hinders_no_other(tmp_path):
    pool = Pool(tmp_path, LAYOUTS[0], 10)
    pool.storage("ab", ["vms/vm3.img"])
    pool.answers = lambda host: pool.rounds < 2 or host != "a"
    assert pool.check() == {"b": {"vms/vm3.img"}}
