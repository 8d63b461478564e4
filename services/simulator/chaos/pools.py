"""Generate small random pools, tight enough that capacity, rules and leases get in the way."""

from random import Random
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from msgspec.structs import replace

from reberth.events.spec import PoolSpec, RuleSpec
from reberth.services.poolfile.load import parse
from reberth.services.simulator.chaos import load
from reberth.services.simulator.world.clock import EPOCH

TENANT = "acme"

# Half the pools have the default timing. These fit more verdicts into a storm.
_SHORT_WAITS = {"host-timeout": "5s", "watchdog-lease": "15s", "agent-grace": "60s"}
_BMC = {"agent": "fence_ipmilan"}
_FEEDS = {"all": [{"agent": "fence_apc", "params": {"plug": plug}} for plug in "12"]}
_WATCHDOG = {"watchdog": "/dev/watchdog"}
_FENCES: list[list[Any]] = [
    *[[_BMC]] * 8,
    *[[_BMC, _FEEDS]] * 2,
    [_WATCHDOG],
    [_BMC, _WATCHDOG],
    [],
]
_FENCES_WITH_SLOTS: list[list[Any]] = [[_WATCHDOG], [_WATCHDOG], [_BMC, _WATCHDOG], [_BMC]]
_DRIVERS: list[dict[str, Any]] = [
    *[{"driver": "libvirt"}] * 3,
    *[{"driver": "libvirt", "guest-agent": True}] * 2,
    {"driver": "libvirt", "storage": []},
    {"driver": "process", "command": ["serve"]},
    {"driver": "ocf", "agent": "heartbeat:Dummy", "migrate": "restart"},
]
_XML = (
    "<domain><name>{0}</name><uuid>{1}</uuid><memory unit='MiB'>{2}</memory><devices>"
    "<disk><source file='/shared/{0}.img'/><target dev='vda'/></disk></devices></domain>"
)
_ESCALATIONS = ("ban", "ban", "stop", "block", "standby", "fence")


def random_pool(dice: Random) -> PoolSpec:
    hosts = [f"h{number + 1}" for number in range(dice.choice((2, 3, 3, 3, 4, 4, 5)))]
    names = [f"vm{number + 1}" for number in range(dice.randint(len(hosts), 2 * len(hosts)))]
    reachable = dice.random() < 0.4
    waits = dice.choice(({}, _SHORT_WAITS))
    storage = dice.choices(((), ("san",), ("san", "nas")), (6, 3, 1))[0]
    fences = _FENCES_WITH_SLOTS if dice.random() < (0.8 if storage else 0.1) else _FENCES
    loaded = dice.random() < 0.12
    balance = dice.choice(("auto", "auto", "auto", "advise")) if loaded else "advise"
    cpus = {"cpus": load.CPUS} if loaded else {}
    document = {
        "storage": {name: {"path": f"/{name}/.reberth"} for name in storage},
        "pool": {"tolerate": int(dice.random() < 0.15), "balance": balance, **waits},
        "hosts": {name: _host(dice, name, reachable, fences) | cpus for name in hosts},
        "resources": {name: _resource(dice, names[:index]) for index, name in enumerate(names)},
    }
    pool = parse(document, None, EPOCH)
    for name, spec in pool.resources.items() if dice.random() < 0.7 else ():
        if spec.driver == "libvirt":
            pool.resources[name] = replace(
                spec, xml=_XML.format(name, uuid5(NAMESPACE_OID, name), spec.memory), cpus=1
            )
    # Rules that share no resource cannot contradict each other, so the pool is never refused.
    shuffled = dice.sample(names, len(names))
    for number in range(min(dice.choice((0, 1, 1, 2)), len(names) // 2)):
        pool.rules[f"rule{number + 1}"] = random_rule(dice, hosts, shuffled[2 * number :][:2])
    return pool


def random_rule(dice: Random, hosts: list[str], pair: list[str]) -> RuleSpec:
    kind, strict = dice.choice(("apart", "apart", "together", "location")), dice.random() < 0.85
    if kind != "location":
        return RuleSpec(kind, tuple(pair), strict)
    return RuleSpec(kind, (pair[0],), strict, options={"hosts": dice.sample(hosts, 2)})


def _host(dice: Random, name: str, reachable: bool, fences: list[list[Any]]) -> dict[str, Any]:
    uri = {"uri": f"qemu+tls://{name}/system"} if reachable else {}
    return {"memory": dice.choice(("16G", "24G")), "fence": dice.choice(fences), **uri}


def _resource(dice: Random, earlier: list[str]) -> dict[str, Any]:
    resource = {"memory": f"{dice.choice((2, 4, 4, 6, 8))}G", **dice.choice(_DRIVERS)}
    ladder = {
        "max-fail-ignore": dice.choice((0, 0, 1)),
        "max-fail-restart": dice.choice((0, 1)),
        "fail-escalation": dice.choice(_ESCALATIONS),
    }
    extras: list[tuple[float, dict[str, Any]]] = [
        (0.2, {"ha": dice.choice(("best-effort", "best-effort", "none"))}),
        (0.2, {"priority": dice.randint(1, 3)}),
        (0.2, {"preemptible": True, "ha": dice.choice(("best-effort", "best-effort", "restart"))}),
        (0.25, {"tenant": TENANT}),
        (0.1, {"after": dice.sample(earlier, min(1, len(earlier)))}),
        (0.1, {"failback": True}),
        (0.1, {"state": "stopped"}),
        (0.2, {"failure-timeout": "40s"}),
        (0.3, {"on-guest-shutdown": "restart"}),
        (0.3, {"ops": {dice.choice(("monitor", "monitor", "start", "stop")): ladder}}),
    ]
    for chance, keys in extras:
        if dice.random() < chance:
            resource |= keys
    return resource
