"""Small pools, and the slow, obvious answer to how many failures each survives."""

import random
from itertools import combinations

from msgspec.structs import replace

from reberth.events.spec import HostSpec, LeaseSpec, PoolSpec, ResourceSpec, RuleSpec, Settings
from reberth.services.planner.situation import HostCondition, PlannerInput

GIB = 1024


def pool(capacity, *, tolerate=0, rules=None, leases=None, **placed):
    """`pool(32, h1={"a": 8}, h2=[4, 4])`, in GiB. A resource is a size, or a size and more keys."""
    resources, homes = {}, {}
    for host, guests in placed.items():
        if not isinstance(guests, dict):
            guests = {f"{host}-{number}": size for number, size in enumerate(guests)}
        for name, guest in guests.items():
            size, keys = guest if isinstance(guest, tuple) else (guest, {})
            resources[name], homes[name] = ResourceSpec(memory=size * GIB, **keys), host
    sizes = capacity if isinstance(capacity, dict) else dict.fromkeys(placed, capacity)
    hosts = {name: HostSpec(memory=size * GIB) for name, size in sizes.items()}
    spec = PoolSpec(Settings(tolerate=tolerate), hosts, resources, rules or {}, leases or {})
    active = {name: lease.hosts for name, lease in spec.leases.items()}
    return PlannerInput(spec, dict.fromkeys(hosts, HostCondition()), homes, leases=active)


def random_pool(seed, most_hosts=6, most_resources=9):
    """Every resource runs where the rules and the lease allow it, so none is set aside."""
    rng = random.Random(seed)
    names = [f"h{number}" for number in range(rng.randint(2, most_hosts))]
    alike = rng.random() < 0.5
    hosts = {
        name: HostSpec(
            memory=16 if alike else rng.choice([8, 12, 16, 24, None]),
            cpus=12 if alike else rng.choice([6, 12, None]),
            labels={"rack": rng.choice("abcd")},
        )
        for name in names
    }
    leases = {}
    if rng.random() < 0.25:
        held = tuple(rng.sample(names, rng.randint(1, len(names) - 1)))
        leases["acme"] = LeaseSpec(("acme",), held, confine=rng.random() < 0.5)
    settings = Settings(tolerate=rng.randint(1, 3), cpu_ratio=1)
    spec, homes = PoolSpec(settings, hosts, {}, {}, leases), {}
    for number in range(rng.randint(0, most_resources)):
        name = f"r{number}"
        spec.resources[name] = ResourceSpec(
            memory=rng.choice([0, 1, 2, 2, 3, 4, 4, 6, 8]),
            cpus=rng.choice([0, 1, 1, 2, 4]),
            ha=rng.choice(["restart"] * 4 + ["best-effort", "none"]),
            tenant=rng.choice([None, "acme/prod"]),
        )
        if fitting := [host for host in names if allowed(spec, homes, name, host)]:
            homes[name] = rng.choice(fitting)
    for number in range(rng.choice([0, 0, 1, 2, 3]) if len(homes) > 2 else 0):
        spec.rules[f"rule{number}"] = _random_rule(rng, names, homes)
        if not all(allowed(spec, _without(homes, name), name, at) for name, at in homes.items()):
            del spec.rules[f"rule{number}"]
    spec = PoolSpec(
        settings, hosts, {name: spec.resources[name] for name in homes}, spec.rules, leases
    )
    conditions = {
        name: HostCondition(closed="is cordoned" if rng.random() < 0.08 else None) for name in names
    }
    return PlannerInput(
        spec, conditions, homes, leases={n: each.hosts for n, each in leases.items()}
    )


def _random_rule(rng, hosts, homes):
    kind = rng.choice(["apart", "apart", "together", "location"])
    one = rng.choice(list(homes))
    if kind == "location":
        places = {homes[one], *rng.sample(hosts, rng.randint(1, len(hosts)))}
        return RuleSpec(kind, (one,), options={"hosts": sorted(places)})
    others = [n for n in homes if n != one and (homes[n] == homes[one]) == (kind == "together")]
    members = (one, *rng.sample(others, min(len(others), rng.randint(1, 2))))
    if kind == "apart":
        members = tuple({homes[name]: name for name in members}.values())
    by_rack = kind == "apart" and rng.random() < 0.3
    return RuleSpec(kind, members, options={"by": "rack"} if by_rack else {})


def _without(homes, name):
    return {other: host for other, host in homes.items() if other != name}


def group_of(spec, name):
    group = {name}
    for _ in spec.rules:
        for rule in spec.rules.values():
            if rule.type == "together" and group & set(rule.resources):
                group |= set(rule.resources)
    return group


def allowed(spec, homes, name, host):
    """Whether a resource may join those in `homes` on this host."""
    guests = [spec.resources[each] for each in (name, *(n for n in homes if homes[n] == host))]
    for dimension in ("memory", "cpus"):
        limit = getattr(spec.hosts[host], dimension)
        if limit is not None and sum(getattr(each, dimension) for each in guests) > limit:
            return False
    group = group_of(spec, name)
    present = {mate for mate in group if mate == name or mate in homes}
    return (
        all(homes.get(mate, host) == host for mate in group)
        and all(_leased(spec, mate, host) for mate in present)
        and all(_obeys(spec, rule, homes, present, host) for rule in spec.rules.values())
    )


def _leased(spec, name, host):
    for lease in spec.leases.values():
        if spec.resources[name].tenant:
            return host in lease.hosts or not lease.confine
        return host not in lease.hosts
    return True


def _obeys(spec, rule, homes, group, host):
    if rule.type == "together" or not group & set(rule.resources):
        return True
    if rule.type == "location":
        return host in rule.options["hosts"]

    def place(at):
        return spec.hosts[at].labels["rack"] if rule.options else at

    rivals = set(rule.resources) - group
    return all(place(homes[rival]) != place(host) for rival in rivals if rival in homes)


def with_preemptibles(situation, seed):
    rng, resources = random.Random(seed), dict(situation.spec.resources)
    for name, each in resources.items():
        if rng.random() < 0.4:
            resources[name] = replace(
                each, preemptible=True, ha=rng.choice([each.ha, "best-effort"])
            )
    return replace(situation, spec=replace(situation.spec, resources=resources))


def gives_way(resource):
    return resource.preemptible and resource.ha != "restart"


def survives(situation, failed, tenant=None):
    spec = situation.spec
    homes = {name: host for name, host in situation.homes.items() if host not in failed}
    targets = [h for h, each in situation.hosts.items() if h not in failed and not each.closed]
    owed = [
        name
        for name in situation.homes
        if name not in homes
        and spec.resources[name].ha == "restart"
        and (tenant is None or spec.resources[name].tenant)
    ]

    homes = {name: host for name, host in homes.items() if not gives_way(spec.resources[name])}

    def place(waiting, homes):
        return not waiting or any(
            place(waiting[1:], homes | {waiting[0]: host})
            for host in targets
            if allowed(spec, homes, waiting[0], host)
        )

    return place(sorted(owed, key=lambda name: -spec.resources[name].memory), homes)


def true_tolerance(situation, tenant=None):
    hosts = [name for name, each in situation.hosts.items() if not each.maintenance]
    for count in range(1, len(hosts)):
        if not all(survives(situation, failed, tenant) for failed in combinations(hosts, count)):
            return count - 1
    return max(len(hosts) - 1, 0)


def guard_allows(before, after):
    return true_tolerance(after) >= min(after.spec.settings.tolerate, true_tolerance(before))


def placements(situation, names, hosts):
    """Every situation with these resources moved to some of these hosts, within the rules."""
    homes = {name: host for name, host in situation.homes.items() if name not in names}

    def extend(waiting, homes):
        if not waiting:
            yield replace(situation, homes=homes)
        for host in hosts if waiting else ():
            if not situation.hosts[host].closed and allowed(
                situation.spec, homes, waiting[0], host
            ):
                yield from extend(waiting[1:], homes | {waiting[0]: host})

    return extend(sorted(names), homes)


def with_settings(situation, **changes):
    settings = replace(situation.spec.settings, **changes)
    return replace(situation, spec=replace(situation.spec, settings=settings))
