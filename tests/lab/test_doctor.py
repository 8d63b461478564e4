"""What `doctor` finds that real hosts lack."""

import base64
import uuid

import pytest

from reberth.events.orders import Inspection, Need
from reberth.events.redis.connection import RedisConnection
from reberth.events.reports import Inspected
from reberth.services.onboarding import reach
from reberth.services.onboarding.needs import judged
from tests.agent.orderer import Orderer
from tests.lab.lab import Lab
from tests.lab.pool import start_agent, start_redis

pytestmark = pytest.mark.lab

SET, EMPTY, ABSENT, PRIVATE = (str(uuid.uuid4()) for _ in range(4))


def luks(reference):
    secret = f"<secret type='passphrase' {reference}/>"
    return f"<disk><encryption format='luks'>{secret}</encryption></disk>"


def ceph(usage):
    return f"<disk><source><auth><secret type='ceph' usage='{usage}'/></auth></source></disk>"


def hostdev(kind, source):
    return f"<hostdev mode='subsystem' type='{kind}'><source>{source}</source></hostdev>"


def requiring(feature):
    return f"<cpu mode='host-model'><feature policy='require' name='{feature}'/></cpu>"


DEVICES = {
    luks(f"uuid='{SET}'"): None,
    luks(f"uuid='{PRIVATE}'"): None,
    luks("usage='/srv/a b.img'"): None,
    luks(f"uuid='{ABSENT}'"): f"libvirt secret {ABSENT}",
    ceph("client.empty"): "the value of libvirt secret ceph client.empty",
    ceph("client.absent"): "libvirt secret ceph client.absent",
    "<disk><source pool='p' volume='a.img'/></disk>": None,
    "<disk><source pool='p' volume='b.img'/></disk>": "volume b.img of storage pool p",
    "<rng><backend model='random'>/dev/urandom</backend></rng>": None,
    "<serial type='dev'><source path='/dev/ttyUSB99'/></serial>": "device /dev/ttyUSB99",
    hostdev("pci", "<address bus='0xee' slot='31' function='0x7'/>"): "PCI device 0000:ee:1f.7",
    hostdev("usb", "<vendor id='0xdead'/><product id='0x1'/>"): "USB device dead:0001",
    hostdev("mdev", f"<address uuid='{ABSENT}'/>"): f"mediated device {ABSENT}",
}
CPUS = {
    "<cpu mode='host-model'/>": None,
    requiring("sse2"): None,
    requiring("avx512f"): "a CPU with avx512f",
    "<cpu mode='host-passthrough'/>": "CPU mode host-passthrough",  # The lab emulates its CPUs.
}


def provide(host, folder):
    for secret, private, usage in (
        (SET, "no", "<usage type='volume'><volume>/srv/a b.img</volume></usage>"),
        (EMPTY, "no", "<usage type='ceph'><name>client.empty</name></usage>"),
        (PRIVATE, "yes", ""),
    ):
        file = folder / f"{secret}.xml"
        file.write_text(f"<secret private='{private}'><uuid>{secret}</uuid>{usage}</secret>")
        host.virsh("secret-define", str(file))
    for secret in (SET, PRIVATE):
        host.virsh("secret-set-value", secret, base64.b64encode(b"key").decode())
    (folder / "volumes").mkdir()
    (folder / "volumes" / "a.img").touch()
    host.virsh("pool-create-as", "p", "dir", f"--target={folder}/volumes")


def test_secrets_volumes_devices_and_cpus_are_checked():
    parts = {f"<devices>{xml}</devices>": lack for xml, lack in DEVICES.items()} | CPUS
    start = "<domain type='qemu'><os><type arch='x86_64' machine='pc'>hvm</type></os>"
    asked = reach.questions({part: f"{start}{part}</domain>" for part in parts})
    places = (("volume", "p"), ("volume", "absent"), ("secret", ""))
    listings = {"".join(place): Need("listing", place) for place in places}
    with Lab(hosts=1) as lab, RedisConnection(start_redis(lab), timeout=60) as link:
        [host] = lab.hosts
        start_agent(host)
        agent = Orderer(link, host.name)
        agent.await_inventory(lambda inventory: not inventory.machine.blind)
        provide(host, lab.directory / "shared")

        def answer():
            earlier = len(agent.reports(Inspected))
            agent.send(Inspection(id="q", needs=asked.needs | listings))
            [inspected] = agent.until(lambda: agent.reports(Inspected)[earlier:])
            return not inspected.error and inspected

        inspected = agent.until(answer)
    found = reach.gathered(asked, judged(asked.needs, {"h1": inspected}))
    assert {part: lacks.get("h1") for part, lacks in found.items()} == parts
    [own_cpu] = [inspected.lacks[key] for key, n in asked.needs.items() if n.kind == "host-cpu"]
    assert own_cpu[0]
    assert (inspected.lacks["volumep"], inspected.lacks["volumeabsent"]) == (("a.img",), ())
    assert set(inspected.lacks["secret"]) - {"Unused"} == {SET, PRIVATE, "volume /srv/a b.img"}
