"""Fence devices and topology. A doubtful device is left out: the wrong one would be false proof."""

import re
from typing import NamedTuple

from msgspec import structs

from reberth.events.spec import Device, FenceLevel, HostSpec, PoolSpec
from reberth.services.importers.pacemaker.cib import Element
from reberth.services.importers.pacemaker.reading import Reading, matcher
from reberth.services.poolfile import power, validate

_MOST_LEVELS = 16
# These agents talk to one machine's own BMC, and switch it off whichever node they are told of.
_ONE_MACHINE = re.compile(r"fence_(ipmi|ilo(?!_moonshot)|idrac|drac|imm|redfish|amt|irmc|rs[ab])")
_TARGETING = ("pcmk_host_list", "pcmk_host_map", "pcmk_host_check", "pcmk_host_argument")


class Stonith(NamedTuple):
    agent: str
    params: dict[str, str]
    plugs: dict[str, str]  # Each node that it is declared to fence, and the node's name there.
    argument: str

    def device(self, node: str) -> Device:
        if self.is_fixed:
            return Device(self.agent, self.params)
        return Device(self.agent, self.params | {self.argument: self.plugs.get(node, node)})

    @property
    def is_fixed(self) -> bool:
        """Whether it acts on one machine, whichever node it is asked about."""
        return self.argument == "none" or bool(self.params.keys() & {"plug", "port", self.argument})


def stonith(reading: Reading, line: list[Element], meta: dict[str, str]) -> Stonith | None:
    name, agent = line[0].id, reading.cib.need(line[-1], "type")
    if meta.get("target-role", "").lower() == "stopped":
        reading.warn(name, "this fence device is disabled and was left out")
        return None
    if not agent.startswith("fence_") or not power.cuts_power(agent):
        reading.warn(name, f"{agent} is not a fence_* agent that cuts power, and was left out")
        return None
    options = reading.options(line, "instance_attributes")
    own = [key for key in options if key.startswith("pcmk_") or key in ("action", "option")]
    own += options.keys() & {"stonith-timeout", "priority", "provides"}
    reading.leave_out(name, (key for key in own if key not in _TARGETING))
    params = {
        key: reading.reference(name, key) if validate.is_secret(key) else value
        for key, value in options.items()
        if key not in own
    }
    plugs = {node: node for node in re.findall(r"[^\s,;]+", options.get("pcmk_host_list", ""))}
    mapped = dict(re.findall(r"([^\s;:=,]+)[:=]([^\s;]+)", options.get("pcmk_host_map", "")))
    plugs = {node: mapped.get(node, node) for node in plugs} or mapped
    argument = options.get("pcmk_host_argument", "none" if _ONE_MACHINE.match(agent) else "plug")
    return Stonith(agent, params, plugs, argument)


def apply(reading: Reading, devices: dict[str, Stonith]) -> None:
    topology = reading.cib.configuration.within("fencing-topology")
    used: set[str] = set()
    found: dict[str, list[tuple[str, FenceLevel]]] = {host: [] for host in reading.hosts}
    for node, host in reading.nodes.items():
        levels = _topology(reading, node, topology) or [
            (name, [name]) for name, device in devices.items() if _reaches(device, node)
        ]
        for subject, names in levels:
            used.update(names, [subject])
            if level := _level(reading, subject, node, [devices.get(name) for name in names]):
                found[host].append((subject, level))
    unfit = power.unfit(
        {host: HostSpec(fence=tuple(level for _, level in own)) for host, own in found.items()}
    )
    for node, host in reading.nodes.items():
        doubtful = unfit.get(host, [])
        fence = []
        for subject, level in found[host]:
            if reasons := [each.reason for each in doubtful if each.device in level.devices]:
                reading.warn(subject, f"was left out for {node}: {reasons[0]}")
            else:
                fence.append(level)
        if len(fence) > _MOST_LEVELS:
            reading.warn(node, f"only its first {_MOST_LEVELS} fence levels were kept")
        elif not fence:
            reading.warn(node, "has no fence device; if it is lost, recovery waits for confirm-off")
        reading.hosts[host] = structs.replace(
            reading.hosts[host], fence=tuple(fence[:_MOST_LEVELS])
        )
    for name in (*devices, *(level.id for level in topology)):
        if name not in used:
            reading.warn(name, "is not known to fence any node, and was left out")
        elif name in devices and not devices[name].plugs:
            reading.warn(name, "lists no nodes; prove it for each with `reberth fence --drill`")


def _reaches(device: Stonith, node: str) -> bool:
    return node in device.plugs if device.plugs else not device.is_fixed


def _topology(reading: Reading, node: str, topology: list[Element]) -> list[tuple[str, list[str]]]:
    """A level that names the node beats one with a pattern, which beats one with an attribute."""
    labels = reading.hosts[reading.nodes[node]].labels

    def by_pattern(level: Element) -> bool:
        matches = matcher(level.get("target-pattern")) if level.get("target-pattern") else None
        return bool(matches and matches(node))

    levels = (
        [level for level in topology if level.get("target") == node]
        or [level for level in topology if by_pattern(level)]
        or [v for v in topology if labels.get(v.get("target-attribute")) == v.get("target-value")]
    )
    levels.sort(key=lambda level: reading.score(level, reading.cib.need(level, "index")))
    return [(level.id, re.findall(r"[^\s,]+", level.get("devices"))) for level in levels]


def _level(
    reading: Reading, subject: str, node: str, members: list[Stonith | None]
) -> FenceLevel | None:
    """All of a level's devices or none: one of two power feeds proves nothing."""
    usable = [each for each in members if each and (not each.plugs or node in each.plugs)]
    if len(usable) < len(members):
        reading.warn(subject, f"was left out for {node}, as one of its devices cannot fence it")
        return None
    level = FenceLevel(tuple(each.device(node) for each in usable))
    if problems := validate.problems(PoolSpec(hosts={"host": HostSpec(fence=(level,))})):
        reading.warn(subject, f"was left out: {problems[0].message}")
        return None
    return level
