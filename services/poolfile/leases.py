"""Checks of leases, and of the reservations that resources ask for."""

import math
from collections import Counter, defaultdict

from reberth.events.spec import LeaseSpec, PoolSpec, ResourceSpec
from reberth.events.support.text import counted, listing, printable
from reberth.services.poolfile.problems import Findings, Place


def check(spec: PoolSpec, now: float, found: Findings) -> None:
    for name, lease in spec.leases.items():
        _terms(("leases", name), lease, found)
        for host, times in Counter(lease.hosts).items():
            place = ("leases", name, "hosts")
            if host not in spec.hosts:
                found.unknown(place, "host", host, spec.hosts)
            elif times > 1:
                found.add(place, "repeated-name", f"{host} is listed more than once")
    _overlaps(spec, now, found)
    for name, resource in spec.resources.items():
        if resource.reservation is not None:
            _reservation(("resources", name), resource, spec, found)


def _terms(place: Place, lease: LeaseSpec, found: Findings) -> None:
    if lease.start is not None and lease.end is not None and lease.end <= lease.start:
        found.add((*place, "end"), "bad-lease", "the end must come after the start")
    if not found.intact(place):
        return
    if not lease.tenants:
        found.add((*place, "tenants"), "missing-key", "name at least one tenant")
    if lease.hosts and (lease.count is not None or lease.match):
        found.add(place, "bad-lease", "give either hosts, or count and match, but not both")
    elif not lease.hosts and lease.count is None:
        found.add(place, "bad-lease", "name its hosts, or give a count of hosts to choose")


def _overlaps(spec: PoolSpec, now: float, found: Findings) -> None:
    periods = defaultdict(list)
    for name, lease in spec.leases.items():
        start = now if lease.start is None else lease.start
        end = math.inf if lease.end is None else lease.end
        if start < end and all(found.readable(("leases", name, key)) for key in ("start", "end")):
            for host in dict.fromkeys(lease.hosts):
                periods[host].append((start, end, name))
    shared = defaultdict(list)
    for host, leases in periods.items():
        taken_until, holder = -math.inf, ""
        for start, end, name in sorted(leases):
            if start < taken_until:
                shared[holder, name].append(host)
            if end > taken_until:
                taken_until, holder = end, name
    position = {name: index for index, name in enumerate(spec.leases)}
    for pair, hosts in shared.items():
        older, newer = sorted(pair, key=position.__getitem__)
        message = f"overlaps the lease {older} on {listing(hosts)}; choose other hosts or times"
        found.add(("leases", newer), "lease-overlap", message)


def _reservation(place: Place, resource: ResourceSpec, spec: PoolSpec, found: Findings) -> None:
    here, asked = (*place, "reservation"), resource.reservation or ""
    name, slash, number = asked.partition("/")
    lease = spec.leases.get(name)
    if lease is None:
        hint = found.hint(name, spec.leases) or "; it names a lease, or one host of it as acme/1"
        found.add(here, "unknown-reservation", f"there is no reservation {_cut(asked)}{hint}")
        return
    if not found.intact(("leases", name)):
        return
    size = len(lease.hosts) or lease.count or 0
    if slash and not (number.isdecimal() and len(number) < 9 and 1 <= int(number) <= size):
        message = f"there is no reservation {_cut(asked)}; {name} has {counted(size, 'host')}"
        found.add(here, "unknown-reservation", f"{message}, numbered from 1")
    path = f"{resource.tenant or ''}/"
    if found.readable((*place, "tenant")) and not any(
        path.startswith(f"{tenant}/") for tenant in lease.tenants
    ):
        message = f"the lease {name} is for {_cut(listing(lease.tenants))}; set tenant to match"
        found.add(here, "wrong-tenant", message)


def _cut(text: str) -> str:
    return printable(text[:200])
