"""Freezing real guests and cutting a real connection to their disks."""

import json
import subprocess
import sys
import time

import pytest

from tests import needs
from tests.lab.lab import HERE, PATIENCE, Lab
from tests.waiting import until

pytestmark = pytest.mark.lab

SWITCH = {"ipv4": "10.77.0.254", "ipv6": "fd77::fe"}
NBD_DISK = """<disk type='network'>
  <driver type='raw'/>
  <source protocol='nbd'><host name='{address}' port='{port}'/></source>
  <target dev='vdb' bus='virtio'/>
</disk>"""
RETRIES = 4  # Seconds, in which TCP sends a young segment again more than once.


class Agent:
    def __init__(self, lab, redis="redis://10.77.0.254"):
        argv = lab.hosts[0].argv(sys.executable, HERE / "quarantining.py", redis)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(argv, env=lab.env, text=True, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=PATIENCE)

    def ask(self, verb, *guests, **more):
        request = {"verb": verb, "guests": {guest.name: guest.xml for guest in guests}, **more}
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@pytest.fixture(scope="module")
def shared_lab():
    for program in ("nft", "qemu-nbd", "ss"):
        needs.program(program)
    with Lab(hosts=1) as made:
        made.run("ip", "address", "add", "fd77::fe/64", "dev", "br0", "nodad")
        made.hosts[0].run("ip", "address", "add", "fd77::1/64", "dev", "eth0", "nodad")
        yield made


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    host = shared_lab.hosts[0]
    with Agent(shared_lab) as agent:
        assert agent.ask("release") is None
    for domain in host.domains:
        host.virsh("destroy", domain)
    assert host.run("nft", "list", "ruleset").stdout == ""


def started(lab, name):
    guest = lab.guest(name)
    lab.hosts[0].virsh("create", guest.file)
    guest.await_ticks()
    return guest


def with_nbd_disk(lab, name, address):
    """The disk is plugged in afterwards, so the pool's XML does not show it."""
    guest = started(lab, name)
    guest.port, guest.remote = 10809 + len(lab.guests), lab.directory / f"{name}.remote"
    guest.remote.write_bytes(bytes(2**20))
    serve = ["--fork", "--persistent", "--format=raw", f"--bind={address}", f"--port={guest.port}"]
    lab.run("qemu-nbd", *serve, guest.remote)
    (lab.directory / "disk.xml").write_text(NBD_DISK.format(address=address, port=guest.port))
    lab.hosts[0].virsh("attach-device", guest.uuid, lab.directory / "disk.xml")
    return guest


def queue_a_write(lab, guest):
    """It waits in the host's socket, behind a switch that drops it."""
    host = lab.hosts[0]
    lab.run("bridge", "link", "set", "dev", "h1-0", "state", "0")
    write = 'qemu-io -d virtio-disk1/virtio-backend "aio_write -P 87 0 512"'
    host.virsh("qemu-monitor-command", "--hmp", guest.uuid, write)
    sockets = ["ss", "-Htn", "dport", "=", str(guest.port)]
    until(lambda: host.run(*sockets).stdout.split()[2] != "0", "the write to be queued")


def mend_the_switch(lab):
    lab.run("bridge", "link", "set", "dev", "h1-0", "state", "3")


def has_landed(guest):
    return guest.remote.read_bytes()[:1] == b"W"


def stays_as_it_is(*guests):
    before = [(guest.printed, has_landed(guest)) for guest in guests]
    time.sleep(RETRIES)  # No event announces what does not happen.
    return before == [(guest.printed, has_landed(guest)) for guest in guests]


@pytest.mark.parametrize("family", SWITCH)
def test_a_queued_write_lands_only_after_the_release(lab, family):
    host = lab.hosts[0]
    guest = with_nbd_disk(lab, f"held-{family}", SWITCH[family])
    bystander = started(lab, f"unprotected-{family}")
    with Agent(lab) as agent:
        queue_a_write(lab, guest)
        assert agent.ask("hold", guest) is None
        until(lambda: "_copy" in host.run("nft", "list", "tables").stdout, "the rules' copy")
        host.run("nft", "flush", "ruleset")
        mend_the_switch(lab)
        assert stays_as_it_is(guest) and not has_landed(guest)
        bystander.await_ticks()
        assert lab.run("virsh", "--connect", host.uri, "version").stdout  # Other ports are open.
        assert agent.ask("hold", guest) is None
    with Agent(lab) as successor:
        assert f"dport {guest.port} drop" in host.run("nft", "list", "ruleset").stdout
        assert successor.ask("hold", guest) is None
        assert successor.ask("release") is None
    until(lambda: has_landed(guest), "the write")
    guest.await_ticks(boots=1)


def test_a_guest_that_someone_continues_is_frozen_again(lab):
    host, guest = lab.hosts[0], started(lab, "local")
    with Agent(lab) as agent:
        assert agent.ask("hold", guest, storage=[{"path": str(lab.directory)}]) is None
        assert host.run("nft", "list", "ruleset").stdout == ""  # Its disk is this host's own.
        host.signal_qemu(guest, "CONT")
        guest.await_ticks()
        assert agent.ask("hold", guest) is None
        threads = host.run("sh", "-c", "ps -L -o state= -p $(cat /run/libvirt/qemu/local.pid)")
        assert set(threads.stdout.split()) == {"T"}


def test_the_port_of_redis_is_never_cut(lab):
    guest = with_nbd_disk(lab, "clashing", SWITCH["ipv4"])
    with Agent(lab, f"redis://elsewhere:{guest.port}/0") as agent:
        assert f"port {guest.port}" in agent.ask("hold", guest)
    assert lab.hosts[0].run("nft", "list", "ruleset").stdout == ""


def test_a_slot_on_ceph_is_cut_too(lab):
    with Agent(lab) as agent:
        assert agent.ask("hold", storage=[{"rbd": "pool/slots"}]) is None
    assert "tcp dport 6800-7568 drop" in lab.hosts[0].run("nft", "list", "ruleset").stdout


def test_no_write_of_a_discarded_guest_lands(lab):
    host = lab.hosts[0]
    guest = with_nbd_disk(lab, "discarded", SWITCH["ipv4"])
    neighbour = with_nbd_disk(lab, "neighbour", SWITCH["ipv4"])
    with Agent(lab) as agent:
        queue_a_write(lab, guest)
        queue_a_write(lab, neighbour)
        assert agent.ask("discard", guest) is None
        assert host.run("nft", "list", "ruleset").stdout == ""
        assert agent.ask("discard", guest) is None
    host.signal_qemu(neighbour, "KILL")
    mend_the_switch(lab)
    until(lambda: has_landed(neighbour), "the write of a guest that was only killed")
    assert stays_as_it_is(guest) and not has_landed(guest)
    assert not host.runs(guest)
