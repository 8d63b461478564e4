"""Seeded pools for the benchmarks, as a spec, as a pool file and as a Pacemaker CIB."""

import hashlib
import heapq
from collections.abc import Iterator
from itertools import combinations
from random import Random

from msgspec.structs import replace

from benchmarks import _domains
from reberth.events.spec import HostSpec, LeaseSpec, PoolSpec, ResourceSpec, RuleSpec, Settings
from reberth.services.poolfile import write

SIZES = [(1024, 1), (2048, 1), (4096, 2), (8192, 4), (16384, 8)]  # MiB and vCPUs.
SHARES = [2, 3, 3, 2, 1]


def pool(hosts: int, resources: int, fill: float = 0.7, seed: int = 1, **settings) -> PoolSpec:
    """Like hosts, evenly filled, with a tenth of the resources kept apart in threes."""
    sizes = Random(seed).choices(SIZES, SHARES, k=resources)
    names = [f"vm{number:05d}" for number in range(resources)]
    trios = [tuple(names[first : first + 3]) for first in range(0, resources // 30 * 3, 3)]
    memory, cpus = (int(sum(column) / hosts / fill) + 1 for column in zip(*sizes, strict=True))
    host_names = [f"h{number:03d}" for number in range(hosts)]
    homes = _spread(dict(zip(names, sizes, strict=True)), host_names, trios)
    return PoolSpec(
        Settings(**{"cpu_ratio": 1.0} | settings),
        dict.fromkeys(host_names, HostSpec(memory=memory, cpus=cpus)),
        {
            name: _domains.stored(
                name, ResourceSpec(memory=size[0], cpus=size[1], host=homes[name])
            )
            for name, size in zip(names, sizes, strict=True)
        },
        {f"apart-{trio[0]}": RuleSpec("apart", trio) for trio in trios},
    )


def _spread(sizes: dict, hosts: list[str], trios: list[tuple[str, ...]]) -> dict[str, str]:
    """The largest first, each on the emptiest host that holds none of its trio."""
    trio_of = {name: trio for trio in trios for name in trio}
    emptiest = [(0, 0, host) for host in hosts]
    homes: dict[str, str] = {}
    for name in sorted(sizes, key=lambda name: -sizes[name][0]):
        taken = {homes.get(other) for other in trio_of.get(name, ())}
        popped = [heapq.heappop(emptiest)]
        while popped[-1][2] in taken:
            popped.append(heapq.heappop(emptiest))
        memory, cpus, homes[name] = popped.pop()
        for entry in [*popped, (memory + sizes[name][0], cpus + sizes[name][1], homes[name])]:
            heapq.heappush(emptiest, entry)
    return homes


def last_host(spec: PoolSpec) -> str:
    """The host that the benchmarks lose."""
    return next(reversed(spec.hosts))


def with_leases(spec: PoolSpec, count: int) -> PoolSpec:
    """Lease each of the first hosts to whoever runs on it, so that nothing has to move."""
    leased = {host: f"tenant-{host}" for host in list(spec.hosts)[:count]}
    return replace(
        spec,
        resources={n: replace(r, tenant=leased.get(r.host)) for n, r in spec.resources.items()},
        leases={tenant: LeaseSpec((tenant,), (host,)) for host, tenant in leased.items()},
    )


def tight_pool(seed: int, survivors: int = 3, slack: float = 0.0) -> PoolSpec:
    """The last host's resources were cut from the free room of the others, so they do fit."""
    random = Random(seed)
    hosts, resources, lost = {}, {}, []
    for number in range(survivors):
        cuts = [
            (1024 * random.randint(2, 12), random.randint(1, 5))
            for _ in range(random.randint(1, 3))
        ]
        memory, cpus = (int(sum(column) * (1 + slack)) for column in zip(*cuts, strict=True))
        hosts[f"h{number:03d}"] = HostSpec(memory=65536, cpus=32)
        resources[f"base{number:03d}"] = ResourceSpec(
            memory=65536 - memory, cpus=32 - cpus, host=f"h{number:03d}"
        )
        lost += cuts
    random.shuffle(lost)
    doomed = f"h{survivors:03d}"
    hosts[doomed] = HostSpec(memory=65536 * survivors, cpus=32 * survivors)
    for number, (memory, cpus) in enumerate(lost):
        resources[f"vm{number:05d}"] = ResourceSpec(memory=memory, cpus=cpus, host=doomed)
    return PoolSpec(Settings(cpu_ratio=1.0, make_room=False), hosts, resources)


def pool_file(spec: PoolSpec) -> str:
    return write.toml(spec)


def cib(spec: PoolSpec, lost: str) -> str:
    """The pool just after losing a host, in Pacemaker's best case: no probes to read or plan."""
    coordinator = next(number for number, host in enumerate(spec.hosts, 1) if host != lost)
    return "\n".join(
        [
            '<cib crm_feature_set="3.16.2" validate-with="pacemaker-3.9" epoch="1" num_updates="0"',
            f' admin_epoch="0" have-quorum="1" dc-uuid="{coordinator}"><configuration>',
            *_configuration(spec),
            "</configuration><status>",
            *_status(spec, lost),
            "</status></cib>",
        ]
    )


_DUMMY = 'class="ocf" provider="heartbeat" type="Dummy"'
_FENCE = 'class="stonith" type="fence_dummy"'


def _pairs(tag: str, key: str, pairs: dict) -> str:
    body = "".join(f'<nvpair id="{key}-{k}" name="{k}" value="{v}"/>' for k, v in pairs.items())
    return f'<{tag} id="{key}">{body}</{tag}>'


def _utilization(name: str, each: HostSpec | ResourceSpec) -> str:
    return _pairs("utilization", f"{name}-u", {"memory": each.memory, "cpu": each.cpus})


def _configuration(spec: PoolSpec) -> Iterator[str]:
    options = {
        "stonith-enabled": "true",
        "placement-strategy": "balanced",
        "cluster-infrastructure": "corosync",
        "enable-startup-probes": "false",
    }
    yield f"<crm_config>{_pairs('cluster_property_set', 'options', options)}</crm_config><nodes>"
    for number, (name, host) in enumerate(spec.hosts.items(), 1):
        yield f'<node id="{number}" uname="{name}">{_utilization(name, host)}</node>'
    yield f'</nodes><resources><primitive id="fence" {_FENCE}/>'
    for name, resource in spec.resources.items():
        yield f'<primitive id="{name}" {_DUMMY}>{_utilization(name, resource)}<operations>'
        yield f'<op id="{name}-mon" name="monitor" interval="10s" timeout="20s"/>'
        yield "</operations></primitive>"
    yield "</resources><constraints>"
    for rule in spec.rules.values():
        for a, b in combinations(rule.resources, 2):
            yield f'<rsc_colocation id="anti-{b}-{a}" rsc="{b}" with-rsc="{a}" score="-INFINITY"/>'
    sticky = _pairs("meta_attributes", "defaults", {"resource-stickiness": 100})
    yield f"</constraints><rsc_defaults>{sticky}</rsc_defaults>"


def _status(spec: PoolSpec, lost: str) -> Iterator[str]:
    running: dict[str, list[str]] = {host: [] for host in spec.hosts}
    running[next(host for host in spec.hosts if host != lost)].append("fence")
    for name, resource in spec.resources.items():
        running[resource.host].append(name)
    for number, (host, names) in enumerate(running.items(), 1):
        gone = 'in_ccm="false" crmd="offline" join="down"'
        state = gone if host == lost else 'in_ccm="true" crmd="online" join="member"'
        yield f'<node_state id="{number}" uname="{host}" {state} expected="member">'
        yield f'<lrm id="{number}"><lrm_resources>'
        for call, name in enumerate(names, 1):
            yield f'<lrm_resource id="{name}" {_FENCE if name == "fence" else _DUMMY}>'
            yield _result(name, host, "start", 0, 2 * call)
            if name != "fence":
                yield _result(name, host, "monitor", 10_000, 2 * call + 1)
            yield "</lrm_resource>"
        yield "</lrm_resources></lrm></node_state>"


def _result(resource: str, host: str, op: str, interval: int, call: int) -> str:
    """A successful op. Pacemaker restarts a resource whose digest of parameters is not its own."""
    key = f"{resource}_{op}_{interval}"
    transition = f"{call}:1:0:00000000-0000-0000-0000-000000000001"
    parameters = ' <parameters CRM_meta_timeout="20000"/>\n' if interval else " <parameters/>\n"
    return (
        f'<lrm_rsc_op id="{key if interval else f"{resource}_last_0"}" operation_key="{key}" '
        f'operation="{op}" crm_feature_set="3.16.2" transition-key="{transition}" '
        f'transition-magic="0:0;{transition}" on_node="{host}" call-id="{call}" rc-code="0" '
        f'op-status="0" interval="{interval}" last-rc-change="1700000000" exec-time="10" '
        f'queue-time="0" op-digest="{hashlib.md5(parameters.encode()).hexdigest()}"/>'
    )
