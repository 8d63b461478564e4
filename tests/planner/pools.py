"""Short ways to write a small pool."""

from reberth.events.spec import HostSpec, PoolSpec, ResourceSpec, RuleSpec, Settings
from reberth.services.planner.offline import situation_of


def vm(memory=1, host=None, cpus=0, **more):
    return ResourceSpec(memory=memory, cpus=cpus, host=host, **more)


def rule(kind, resources, strict=True, enabled=True, **options):
    return RuleSpec(kind, tuple(resources.split()), strict, enabled, options=options)


def spec(hosts, resources, rules=None, leases=None, **settings):
    """`hosts` is a number of hosts with 32 of memory and 16 CPUs, or the hosts themselves."""
    if isinstance(hosts, int):
        hosts = {f"h{number + 1}": HostSpec(32, 16) for number in range(hosts)}
    if isinstance(resources, str):
        resources = dict.fromkeys(resources.split(), vm())
    return PoolSpec(Settings(cpu_ratio=1, **settings), hosts, resources, rules or {}, leases or {})


def pool(*args, **settings):
    return situation_of(spec(*args, **settings), at=0)


def racks(names):
    return {f"h{n}": HostSpec(32, 16, labels={"rack": rack}) for n, rack in enumerate(names, 1)}


def ends(proposal):
    return {step.resource: step.to for step in proposal.steps}


def codes(proposal):
    return {each.resource: each.code for each in proposal.unplaced}
