"""Where `adopt` proposes to keep slots: on each shared storage that a guest writes to."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element

from reberth.events.reports import Inspected
from reberth.events.spec import PoolSpec, StorageSpec
from reberth.events.support.text import listing
from reberth.services.domains import disks
from reberth.services.domains.description import parse
from reberth.services.onboarding.candidates import free_name
from reberth.services.poolfile.keys import LIMITS

FOLDER, IMAGE = ".reberth", "reberth-slots"


class Proposal(NamedTuple):
    storage: dict[str, StorageSpec]  # With what the pool had.
    flags: list[str]


def propose(pool: PoolSpec, answers: Mapping[str, Inspected]) -> Proposal:
    """`pool` has the adopted hosts and guests already."""
    flags: list[str] = []
    writable = {
        name: disks.writable(parse(each.xml)) for name, each in pool.resources.items() if each.xml
    }
    found = [*_directories(pool, answers, flags), *_images(writable)]
    new = lacking(pool.storage, found)
    for spec in new.values():
        if spec.rbd:
            conf, user = spec.ceph_conf or "/etc/ceph/ceph.conf", spec.ceph_user or "admin"
            flags.append(f"for slots in {spec.rbd}, each host needs {conf} and {user}'s keyring")
    storage = pool.storage | new
    if left_out := lacking(storage, found, most=len(storage) + len(found)):
        flags.append(f"{listing(left_out)} get no slots: a pool has {LIMITS['storage']} storages")
    on_devices = [name for name, each in writable.items() if any(map(_is_device, each))]
    if on_devices and not any((each.path or "").startswith("/dev/") for each in storage.values()):
        flags.append(
            f"no slots are proposed for the block devices of {listing(on_devices)}; "
            "if they are shared, add an empty LUN of 64 MiB from the same array as [storage]"
        )
    return Proposal(storage, flags)


def lacking(
    declared: Mapping[str, StorageSpec],
    found: list[tuple[str, StorageSpec]],
    most: int = LIMITS["storage"],
) -> dict[str, StorageSpec]:
    """Those of `found` that are not on a declared storage, under names that are free."""
    new: dict[str, StorageSpec] = {}
    for name, spec in found:
        known = {**declared, **new}
        if len(known) < most and not any(_covers(each, spec) for each in known.values()):
            new[free_name(name, known)] = spec
    return new


def _covers(declared: StorageSpec, proposed: StorageSpec) -> bool:
    if declared.rbd and proposed.rbd:
        pools = {(each.ceph_conf, f"{each.rbd}".split("/")[0]) for each in (declared, proposed)}
        return len(pools) == 1
    if declared.path and proposed.path:
        theirs, ours = PurePosixPath(declared.path), PurePosixPath(proposed.path)
        if ours.name == FOLDER and theirs.name != FOLDER:  # They chose another place on it.
            return theirs.is_relative_to(ours.parent)
        return theirs == ours
    return False


def _directories(
    pool: PoolSpec, answers: Mapping[str, Inspected], flags: list[str]
) -> Iterator[tuple[str, StorageSpec]]:
    """At the top of the filesystem, since a guest's own folder goes when the guest does."""
    users = defaultdict[str, list[str]](list)
    for answer in answers.values():
        for point, domains in answer.datastores.items():
            users[point] += domains
    for point in sorted(filter(users.get, users)):
        without = [host for host, answer in answers.items() if point not in answer.datastores]
        hosts = tuple(host for host in pool.hosts if host not in without) if without else ()
        if without:
            effect = f"{listing(users[point])} cannot fail over to there"
            flags.append(f"{point} is not mounted on {listing(without)}, so {effect}")
        if len(hosts) != 1:  # Nobody could read a lone host's slot.
            top = PurePosixPath(point)
            yield top.name or "root", StorageSpec(path=str(top / FOLDER), hosts=hosts)


def _images(writable: Mapping[str, list[Element]]) -> Iterator[tuple[str, StorageSpec]]:
    for disk in (disk for each in writable.values() for disk in each):
        for source in disk.iterfind("source[@protocol='rbd']"):
            if place := source.get("name", "").rpartition("/")[0]:
                user, conf = _find(disk, "auth", "username"), _find(disk, "config", "file")
                spec = StorageSpec(rbd=f"{place}/{IMAGE}", ceph_user=user, ceph_conf=conf)
                yield place.split("/")[0], spec


def _find(disk: Element, tag: str, key: str) -> str | None:
    found = (each.get(key) for place in (f"source/{tag}", tag) for each in disk.iterfind(place))
    return next(found, None)


def _is_device(disk: Element) -> bool:
    return disk.find("source[@dev]") is not None
