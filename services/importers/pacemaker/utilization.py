"""Utilization as memory, CPUs and further capacity. Pacemaker gives its names no meaning."""

import re

from msgspec import structs

from reberth.events.support.units import MOST_MIB
from reberth.services.importers.pacemaker.cib import Element
from reberth.services.importers.pacemaker.reading import Reading

Amounts = dict[str, int]

_MEMORY = ("memory", "hv_memory", "host_memory", "mem", "ram")
_CPUS = ("cpu", "cpus", "cores", "vcpu", "vcpus")
_RESERVED = ("memory", "cpus")


def amounts(reading: Reading, line: list[Element]) -> Amounts:
    found: Amounts = {}
    for key, value in reading.options(line, "utilization").items():
        most = 10**6 if key in _CPUS else MOST_MIB
        fits = re.fullmatch(r"\s*[0-9]{1,10}\s*", value) and int(value) <= most
        if fits and re.fullmatch(r"[A-Za-z0-9_.:-]{1,128}", key) and len(found) < 64:
            found[key] = int(value)
        else:
            reading.warn(line[0].id, f"the utilization {key[:60]} is unusable and was left out")
    return found


def apply(reading: Reading, offered: dict[str, Amounts], needed: dict[str, Amounts]) -> None:
    enforced = reading.properties.get("placement-strategy", "default") != "default"
    on_nodes = {key for each in offered.values() for key in each}
    wanted = {key for each in needed.values() for key in each}
    memory, cpus = (_pick(names, on_nodes, wanted) for names in (_MEMORY, _CPUS))
    further = (on_nodes | wanted if enforced else on_nodes) - {memory, cpus, *_RESERVED}
    reading.leave_out("utilization", sorted((on_nodes | wanted) - further - {memory, cpus}))
    if enforced and cpus in wanted:
        reading.settings["cpu_ratio"] = 1.0
    if not enforced and on_nodes & wanted:
        reading.warn("utilization", "is enforced here; placement-strategy=default ignored it")
    lacking = dict.fromkeys(wanted if enforced else (), 0)
    for name, has in offered.items():
        reading.hosts[name] = structs.replace(
            reading.hosts[name],
            memory=(lacking | has).get(memory),
            cpus=(lacking | has).get(cpus),
            capacity={key: amount for key, amount in has.items() if key in further},
        )
    for name, needs in needed.items():
        resource = reading.resources[name]
        reading.change(
            name,
            memory=needs.get(memory, 0 if enforced and memory in on_nodes else resource.memory),
            cpus=needs.get(cpus, 0 if enforced and cpus in on_nodes else resource.cpus),
            needs={key: amount for key, amount in needs.items() if key in further},
        )


def _pick(names: tuple[str, ...], on_nodes: set[str], wanted: set[str]) -> str:
    preferred = (on_nodes & wanted, on_nodes, wanted)
    return next((name for keys in preferred for name in names if name in keys), "")
