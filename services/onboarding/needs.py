"""What a domain needs of any host that is to run it, as its XML says."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from msgspec.structs import replace

from reberth.events.errors import BadInput
from reberth.events.orders import Need
from reberth.events.reports import Inspected
from reberth.events.support.text import listing
from reberth.services.domains.description import parse

_COPIES_THE_HOST = ("host-model", "host-passthrough", "maximum")
_PCI_PARTS = ("domain", "bus", "slot", "function")

Lacks = dict[str, dict[str, str | None]]  # Resource, then host, then what it would miss there.


class Questions(NamedTuple):
    """Each need is listed once, however many VMs have it."""

    needs: dict[str, Need]
    keys: dict[str, tuple[str, ...]]  # Each VM's needs.
    unreadable: dict[str, str]  # The VMs whose needs are not known, and why.


class Answers(NamedTuple):
    """A host that did not answer is in neither."""

    sound: dict[str, Inspected]  # It has every need that is not among its `lacks`.
    unsound: dict[str, Inspected]


def questions(vms: Mapping[str, str | None]) -> Questions:
    numbered: dict[Need, str] = {}
    keys, unreadable = {}, {}
    for vm, xml in vms.items():
        if not xml:
            unreadable[vm] = "the pool has no copy of its definition"
            continue
        try:
            keys[vm] = tuple(numbered.setdefault(n, str(len(numbered))) for n in needs_of(xml))
        except (BadInput, ValueError) as error:
            unreadable[vm] = error.message if isinstance(error, BadInput) else str(error)
    return Questions({key: need for need, key in numbered.items()}, keys, unreadable)


def judged(needs: Mapping[str, Need], replies: Mapping[str, Inspected]) -> Answers:
    """An older agent passes over the needs, which must not read as lacking nothing."""
    answers = Answers({}, {})
    for host, reply in sorted(replies.items()):
        if reply.error or not needs.keys() <= reply.lacks.keys():
            answers.unsound[host] = reply
        else:
            lacks = {key: reply.lacks[key] for key in needs if reply.lacks[key]}
            answers.sound[host] = replace(reply, lacks=lacks)
    return answers


def gathered(asked: Questions, answers: Answers) -> Lacks:
    """A host that lacks nothing is left out."""
    lacking = defaultdict(list)
    for host, answer in answers.sound.items():
        for key, what in answer.lacks.items():
            if asked.needs[key].kind != "host-cpu":
                lacking[key].append((host, what))
    lacks: Lacks = {}
    for vm, keys in asked.keys.items():
        missing = defaultdict[str, list[str]](list)
        for host, what in (each for key in keys for each in lacking.get(key, ())):
            missing[host] += what
        lacks[vm] = {host: listing(missing[host]) for host in sorted(missing)}
    return lacks


def needs_of(xml: str) -> tuple[Need, ...]:
    root = parse(xml)
    kinds = (_storage, _secrets, _networks, _devices, _machine)
    return tuple(dict.fromkeys(need for kind in kinds for need in kind(root)))


def _storage(root: Element) -> Iterator[Need]:
    for source in root.iterfind("devices/disk//source"):
        if source.get("startupPolicy") == "optional":
            continue
        if path := source.get("file") or source.get("dev"):
            yield Need("disk", (path,))
        if volume := source.get("volume"):
            yield Need("volume", (source.get("pool", ""), volume))
    for source in root.iterfind("devices/filesystem/source[@dir]"):
        yield Need("file", (source.attrib["dir"],))
    for place in ("os/loader", "os/kernel", "os/initrd"):
        if path := root.findtext(place, "").strip():
            yield Need("file", (path,))


def _secrets(root: Element) -> Iterator[Need]:
    """Of LUKS, Ceph, iSCSI and an encrypted TPM."""
    for secret in root.iterfind("devices//secret"):
        if uuid := secret.get("uuid"):
            yield Need("secret", (uuid.lower(),))
        elif usage := secret.get("usage"):
            kind = secret.get("type", "")
            yield Need("secret", (f"{'volume' if kind == 'passphrase' else kind} {usage}",))
    for encryption in root.iterfind("devices/tpm/backend/encryption[@secret]"):
        yield Need("secret", (encryption.attrib["secret"].lower(),))


def _networks(root: Element) -> Iterator[Need]:
    for source in root.iterfind("devices/interface/source"):
        if network := source.get("network"):
            yield Need("network", (network,))
        elif bridge := source.get("bridge"):
            yield Need("bridge", (bridge,))
        elif link := source.get("dev"):
            yield Need("file" if link.startswith("/") else "interface", (link,))


def _devices(root: Element) -> Iterator[Need]:
    for device in root.iterfind("devices/hostdev"):
        source = device.find("source")
        if source is not None and source.get("startupPolicy") != "optional":
            yield from _passed_through(device.get("type", ""), source)
    for source in root.iterfind("devices/interface[@type='hostdev']/source"):
        yield from _passed_through("pci" if source.find("vendor") is None else "usb", source)
    for place, key in (
        ("tpm/backend[@type='passthrough']/device", "path"),
        ("*[@type='dev']/source", "path"),
        ("input[@type='evdev']/source", "dev"),
        ("input[@type='passthrough']/source", "evdev"),
    ):
        for element in root.iterfind(f"devices/{place}[@{key}]"):
            yield Need("device", (f"device {element.attrib[key]}", element.attrib[key]))
    for backend in root.iterfind("devices/rng/backend[@model='random']"):
        if path := (backend.text or "").strip():
            yield Need("device", (f"device {path}", path))


def _passed_through(kind: str, source: Element) -> Iterator[Need]:
    def of(tag: str, key: str) -> str:
        element = source.find(tag)
        return "" if element is None else element.get(key, "")

    if kind == "pci":
        parts = (_number(of("address", part)) for part in _PCI_PARTS)
        address = "{:04x}:{:02x}:{:02x}.{:x}".format(*parts)
        yield Need("device", (f"PCI device {address}", f"/sys/bus/pci/devices/{address}"))
    elif kind == "usb" and of("vendor", "id"):
        yield Need("usb", tuple(f"{_number(of(tag, 'id')):04x}" for tag in ("vendor", "product")))
    elif kind == "usb":
        place = "{:03}/{:03}".format(*(_number(of("address", key)) for key in ("bus", "device")))
        yield Need("device", (f"USB device {place}", f"/dev/bus/usb/{place}"))
    elif kind == "mdev":
        uuid = of("address", "uuid").lower()
        yield Need("device", (f"mediated device {uuid}", f"/sys/bus/mdev/devices/{uuid}"))
    elif kind == "scsi" and (adapter := of("adapter", "name")):
        parts = (_number(of("address", key)) for key in ("bus", "target", "unit"))
        address = "{}:{}:{}:{}".format(adapter.removeprefix("scsi_host"), *parts)
        yield Need("device", (f"SCSI device {address}", f"/sys/bus/scsi/devices/{address}"))
    elif wwpn := source.get("wwpn"):
        yield Need("device", (f"SCSI host {wwpn}", f"/sys/kernel/config/target/vhost/{wwpn}"))


def _number(text: str) -> int:
    """As libvirt reads it: 0x is hexadecimal, and a leading 0 octal."""
    return int(text or "0", 16 if text.lower().startswith("0x") else 8 if text[:1] == "0" else 10)


def _machine(root: Element) -> Iterator[Need]:
    kind = root.find("os/type")
    wanted = {} if kind is None else kind.attrib
    machine = (root.get("type", ""), wanted.get("arch", ""), wanted.get("machine", ""))
    yield Need("machine", machine)
    cpu = root.find("cpu")
    if cpu is None:
        return
    mode = cpu.get("mode", "custom")
    if mode in _COPIES_THE_HOST:
        yield Need("host-cpu", machine[:2])
    # Without its topology and NUMA cells, many guests' CPUs are the same need.
    bare = Element("cpu", mode=mode, match=cpu.get("match", "exact"))
    if cpu.get("check") != "none":
        for part in cpu:
            if part.tag in ("model", "vendor", "feature"):
                part.tail = None
                bare.append(part)
    if mode in _COPIES_THE_HOST or bare.findtext("model"):
        yield Need("cpu", (*machine, tostring(bare, "unicode")))
