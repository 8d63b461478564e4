"""The disks that a guest writes to, which need not be those of its next boot."""

from xml.etree.ElementTree import Element, canonicalize, tostring

from reberth.services.domains.description import parse


def writable(root: Element) -> list[Element]:
    return [
        disk
        for disk in root.iterfind("devices/disk")
        if disk.get("device", "disk") in ("disk", "lun")
        and disk.find("readonly") is None
        and disk.find("transient") is None
    ]


def path_of(disk: Element) -> str:
    """Of a <disk>, a <backingStore> or a <mirror>."""
    source = disk.find("source")
    keys = ("file", "dev", "dir", "protocol", "name", "pool", "volume")
    return "" if source is None else ":".join(filter(None, map(source.get, keys)))


def file_of(disk: Element) -> str | None:
    source = disk.find("source")
    return None if source is None else source.get("file")


def local_path(disk: Element) -> str | None:
    """Of its file or its block device."""
    source = disk.find("source")
    return None if source is None else source.get("file") or source.get("dev")


def first(root: Element) -> str:
    return next(map(path_of, writable(root)), "")


def paths(xml: str) -> set[str]:
    """Every image that the guest writes to or has written to."""
    chains = (each for disk in writable(parse(xml)) for each in (disk, *disk.iter("backingStore")))
    return set(filter(None, map(path_of, chains)))


def layout(root: Element) -> dict[str, str]:
    """Each writable disk's image, by target."""
    return {_target(disk): path_of(disk) for disk in writable(root)}


def live_disks(live: Element, persistent: Element | None) -> str:
    """The running guest's disks as a domain of their own, or "" if `persistent` has the same."""
    copying = live.find("devices/disk/mirror") is not None
    if persistent is not None and layout(live) == layout(persistent) and not copying:
        return ""
    return _as_domain(writable(live))


def after_edit(live: str, before: Element, after: Element) -> str:
    """The live disks of a crashed guest, once somebody has edited it. What they changed stands."""
    old, new = _by_text(before), _by_text(after)
    changed = [disk for text, disk in (old | new).items() if (text in old) != (text in new)]
    kept = [disk for disk in writable(parse(live)) if not _clashes(disk, changed)]
    added = [disk for disk in writable(after) if disk in changed]
    # With `<boot dev='hd'/>` the first disk boots, so those that are only live come last.
    rank = {target: index for index, target in enumerate(layout(after))}
    merged = sorted(kept + added, key=lambda disk: rank.get(_target(disk), len(rank)))
    return live_disks(parse(_as_domain(merged)), after)


def with_disks(xml: str, live: str) -> str:
    """`xml` with the disks that `live_disks` gave."""
    root, disks = parse(xml), writable(parse(live))
    if (devices := root.find("devices")) is None:
        root.append(devices := Element("devices"))
    replaced = writable(root)
    for disk in devices.findall("disk"):
        if disk in replaced or _clashes(disk, disks):
            devices.remove(disk)
    # The definition may since have given a disk's slot or boot order to another device.
    taken = [slot for device in devices for slot in _slots(device)]
    by_kind = root.find("os/boot") is not None
    for disk in disks:
        for child in list(disk):
            clashes = child.tag in ("address", "boot") and child.attrib in taken
            if clashes or child.tag == "mirror" or (child.tag == "boot" and by_kind):
                disk.remove(child)
        taken += _slots(disk)
    devices[:0] = disks
    return tostring(root, "unicode")


def _target(disk: Element) -> str:
    target = disk.find("target")
    return "" if target is None else target.get("dev", "")


def _slots(device: Element) -> list[dict[str, str]]:
    """Its address, unless that is on a disk controller, and its place in the boot order."""
    addresses = (each for each in device.iterfind("address") if each.get("type") != "drive")
    return [each.attrib for each in (*addresses, *device.iterfind("boot"))]


def _as_domain(disks: list[Element]) -> str:
    inner = "".join(tostring(disk, "unicode").rstrip() for disk in disks)
    return f"<domain><devices>{inner}</devices></domain>"


def _by_text(root: Element) -> dict[str, Element]:
    disks = root.iterfind("devices/disk")
    return {canonicalize(tostring(disk, "unicode"), strip_text=True): disk for disk in disks}


def _clashes(disk: Element, others: list[Element]) -> bool:
    """No two disks may share a target, an image or a place on a bus."""
    keys = _target, path_of, _place_on_bus
    return any(key(disk) and key(disk) == key(other) for other in others for key in keys)


def _place_on_bus(disk: Element) -> str:
    target, address = disk.find("target"), disk.find("address[@type='drive']")
    if target is None or address is None:
        return ""
    return f"{target.get('bus')} {sorted(address.items())}"
