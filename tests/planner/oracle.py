"""The rules as the manual states them, judged by brute force with none of the planner."""

from itertools import permutations, product
from random import Random

from msgspec.structs import replace

from reberth.events.spec import HostSpec, LeaseSpec, PoolSpec, ResourceSpec, RuleSpec, Settings
from reberth.services.planner.situation import HostCondition, PlannerInput

TIERS = ["restart", "best-effort", "none"]


def leases_of(spec):
    return {name: lease.hosts for name, lease in spec.leases.items()}


def lease_allows(spec, resource, host):
    tenant = spec.resources[resource].tenant or ""
    own = [
        lease
        for lease in spec.leases.values()
        if any(tenant == each or tenant.startswith(each + "/") for each in lease.tenants)
    ]
    if any(host in lease.hosts for lease in own):
        return True
    leased = any(host in lease.hosts for lease in spec.leases.values())
    return not leased and not any(lease.confine for lease in own)


class Law:
    """Some of a pool's strict rules, with its leases."""

    def __init__(self, spec, names):
        self.spec = spec
        rules = [spec.rules[n] for n in names if spec.rules[n].strict and spec.rules[n].enabled]
        self.group = {name: frozenset([name]) for name in spec.resources}
        for rule in rules:
            if rule.type == "together":
                merged = frozenset().union(*(self.group[name] for name in rule.resources))
                self.group.update(dict.fromkeys(merged, merged))
        self.hosts = {
            name: {h for h in spec.hosts if lease_allows(spec, name, h)} for name in spec.resources
        }
        self.rivals = {name: set() for name in spec.resources}
        for rule in rules:
            if rule.type == "location":
                for name in rule.resources:
                    self.hosts[name] &= set(rule.options["hosts"])
            if rule.type == "apart":
                for one, other in permutations(rule.resources, 2):
                    self.rivals[one].add((other, rule.options.get("by")))

    def near(self, one, other, by):
        labels = [self.spec.hosts[host].labels.get(by, host) for host in (one, other)]
        return labels[0] == labels[1]

    def clear(self, homes, name, host):
        present = [mate for mate in self.group[name] if mate == name or mate in homes]
        return all(host in self.hosts[mate] for mate in present) and not any(
            other in homes and self.near(host, homes[other], by) for other, by in self.rivals[name]
        )

    def whole(self, homes, name):
        return len({homes[mate] for mate in self.group[name] if mate in homes}) == 1

    def in_line(self, homes, name):
        return self.clear(homes, name, homes[name]) and self.whole(homes, name)

    def has_room(self, homes, name, host):
        there = [self.spec.resources[n] for n in homes if homes[n] == host and n != name]
        new, limits = self.spec.resources[name], self.spec.hosts[host]
        return all(
            not getattr(new, key)
            or sum(getattr(r, key) for r in [new, *there]) <= getattr(limits, key)
            for key in ("memory", "cpus")
        )

    def takes(self, homes, name, host):
        return self.clear(homes, name, host) and self.has_room(homes, name, host)

    def can_hold(self):
        names = list(self.spec.resources)
        for hosts in product(*(sorted(self.hosts[name]) for name in names)):
            homes = dict(zip(names, hosts, strict=True))
            if all(self.in_line(homes, name) for name in names):
                return True
        return False

    def reachable(self, homes, movers, open_hosts):
        """Every outcome of moving or starting each of `movers` at most once, in any order."""
        seen, queue = {frozenset(homes.items())}, [homes]
        for now in queue:
            changed = [name for name in now if now[name] != homes.get(name)]
            if all(self.whole(now, name) for name in changed):
                yield now
            for name, host in product(movers, open_hosts):
                ready = name in homes or all(n in now for n in self.spec.resources[name].after)
                if ready and name not in changed and host != now.get(name):
                    after = now | {name: host}
                    if frozenset(after.items()) not in seen and self.takes(now, name, host):
                        seen.add(frozenset(after.items()))
                        queue.append(after)

    def run(self, homes, steps, open_hosts, random):
        """Take the steps in list order, then overlapping at random. Returns the outcome."""
        outcomes = [self._run(homes, steps, open_hosts, r) for r in (None, random, random, random)]
        assert all(outcome == outcomes[0] for outcome in outcomes)
        return outcomes[0]

    def _run(self, homes, steps, open_hosts, random):
        homes, begun, done = dict(homes), set(), set()
        while len(done) < len(steps):
            ready = [n for n, s in enumerate(steps) if n not in done and done.issuperset(s.after)]
            fresh = [n for n in ready if n not in begun]
            number = random.choice(fresh or ready) if random else ready[0]
            step = steps[number]
            if number in begun:
                done.add(number)
                homes.pop(step.resource, None)
                homes.update({step.resource: step.to} if step.to else {})
                continue
            assert homes.get(step.resource) == step.source
            if step.to:
                arriving = {steps[n].resource: steps[n].to for n in begun - done if steps[n].to}
                here = {name: to for name, to in arriving.items() if to == step.to}
                assert step.to in open_hosts
                assert self.takes(homes | here, step.resource, step.to), step
                assert self.clear(homes | arriving, step.resource, step.to), step
            if step.op == "start" and not any(s.op == "stop" for s in steps):
                assert all(name in homes for name in self.spec.resources[step.resource].after)
            begun.add(number)
        return homes

    def cost(self, before, after, left):
        """Those left of each rank, most important first, and then the migrations."""
        resources = self.spec.resources
        rank = {n: (TIERS.index(r.ha), -r.priority) for n, r in resources.items()}
        counts = [sum(rank[name] == each for name in left) for each in sorted(set(rank.values()))]
        return *counts, sum(name in after and after[name] != before[name] for name in before)


def random_rules(random, hosts, names, count):
    rules = {}
    for number in range(count):
        kind = random.choice(["apart", "apart", "together", "location"])
        size = random.randint(1, 2) if kind == "location" else random.choice([2, 2, 3])
        options = {"by": "rack"} if kind == "apart" and random.random() < 0.3 else {}
        if kind == "location":
            options = {"hosts": random.sample(hosts, random.randint(1, len(hosts) - 1))}
        strict, enabled = random.random() < 0.85, random.random() < 0.95
        members = tuple(random.sample(names, size))
        rules[f"r{number}"] = RuleSpec(kind, members, strict, enabled, options=options)
    return rules


def random_spec(seed, rules=3, leased=0.25):
    random = Random(seed)
    hosts = [f"h{number}" for number in range(random.randint(3, 4))]
    names = [f"vm{number}" for number in range(random.randint(4, 6))]
    leases = {}
    if random.random() < leased:
        own = tuple(random.sample(hosts, random.randint(1, 2)))
        leases["acme"] = LeaseSpec(("acme",), own, confine=random.random() < 0.6)
    return PoolSpec(
        Settings(cpu_ratio=1.0, make_room=random.random() < 0.75),
        {
            host: HostSpec(
                random.randint(8, 14), random.randint(5, 9), labels={"rack": random.choice("abc")}
            )
            for host in hosts
        },
        {
            name: ResourceSpec(
                memory=random.randint(1, 9),
                cpus=random.randint(0, 4),
                ha=random.choice(["restart", "restart", "restart", "best-effort", "none"]),
                priority=random.choice([0, 0, 0, 5]),
                after=(random.choice(names[:n]),) if n and random.random() < 0.12 else (),
                tenant=random.choice([None, "acme", "acme/prod", "acme2"]),
                migrate=random.choice([None] * 8 + ["never", "restart"]),
            )
            for n, name in enumerate(names)
        },
        random_rules(random, hosts, names, random.randint(0, rules)),
        leases,
    )


def random_situation(seed, lawful=True, stopped=0.0, **shape):
    """A pool whose rules can hold, with as much running as chance allows.

    `stopped` is the share of the members of together groups that are left stopped anyway.
    """
    random, spec = Random(-seed), random_spec(seed, **shape)
    while not Law(spec, spec.rules).can_hold():
        spec = replace(spec, rules=dict(list(spec.rules.items())[:-1]))
    law, homes = Law(spec, spec.rules), {}
    for name in spec.resources:
        hosts = [host for host in spec.hosts if law.has_room(homes, name, host)]
        if lawful:
            hosts = [host for host in hosts if law.in_line(homes | {name: host}, name)]
        if hosts and not (stopped and len(law.group[name]) > 1 and random.random() < stopped):
            homes[name] = random.choice(hosts)
    up = dict.fromkeys(spec.hosts, HostCondition())
    pinned = {name: "is blocked" for name in homes if random.random() < 0.04}
    return law, PlannerInput(spec, up, homes, pinned=pinned, leases=leases_of(spec))
