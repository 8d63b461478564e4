"""Whether a pool's `[storage]` tables, and what refers to them, make sense."""

from posixpath import normpath

from reberth.events.slots import MOST_SLOTS
from reberth.events.spec import PoolSpec
from reberth.services.poolfile.problems import Findings


def check(spec: PoolSpec, found: Findings) -> None:
    owners: dict[str, str] = {}
    for name, storage in spec.storage.items():
        place = ("storage", name)
        if (storage.path is None) == (storage.rbd is None) and found.intact(place):
            found.add(place, "bad-storage", "give either a path or an rbd image")
        if storage.path and (storage.ceph_user or storage.ceph_conf):
            found.add(place, "bad-storage", "ceph-user and ceph-conf go with rbd, not with a path")
        image = storage.rbd and f"{storage.ceph_conf or ''} {storage.rbd}"
        where = normpath(storage.path) if storage.path else image
        if where and (owner := owners.setdefault(where, name)) != name:
            found.add(place, "bad-storage", f"it is the same as {owner}; keep only one")
        for host in storage.hosts:
            if host not in spec.hosts:
                found.unknown((*place, "hosts"), "host", host, spec.hosts)
    if spec.storage and len(spec.hosts) > MOST_SLOTS:
        found.add(("storage",), "too-many", f"a storage has slots for {MOST_SLOTS:,} hosts")
    for name, resource in spec.resources.items():
        for needed in resource.storage or ():
            if needed not in spec.storage:
                found.unknown(("resources", name, "storage"), "storage", needed, spec.storage)
