"""From Proxmox's files to a pool. Contradictory rules are kept, for `reberth check` to judge."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from reberth.events.errors import BadInput
from reberth.events.spec import HostSpec, OpSpec, ResourceSpec, RuleSpec, Settings, Wanted
from reberth.events.support.text import printable
from reberth.events.support.units import shown, valid_name
from reberth.services.importers.draft import Draft, Imported
from reberth.services.importers.proxmox import inventory, sections
from reberth.services.importers.proxmox.inventory import Entry
from reberth.services.importers.proxmox.sections import GUESTS, RULES, Section
from reberth.services.poolfile.source import read_text

_STATES: dict[str, Wanted | None] = {
    "started": None,
    "enabled": None,
    "stopped": "stopped",
    "disabled": "stopped",
    "ignored": "ignored",
}
_NODE_RULES = ("node-affinity", "location")
_AFFINITIES = {
    "positive": "together",
    "together": "together",
    "negative": "apart",
    "separate": "apart",
}


def convert(paths: Iterable[Path], hosts: Sequence[str] = ()) -> Imported:
    draft = Draft()
    found, entries = _read(draft, paths)
    draft.hosts = {valid_name(host, "host"): HostSpec() for host in hosts}
    for entry in entries:
        _take_stock(draft, entry)
    known = set(draft.hosts)
    members = defaultdict(list)
    for section in found:
        if section.type in GUESTS:
            _guest(draft, section)
            members[section.text("group")].append(section.id)
    for section in found:  # All of them first, since avoiding some nodes means using the others.
        if section.type in (*_NODE_RULES, "group") and not (known and _avoids(section)):
            for node in _nodes(section):
                draft.hosts.setdefault(node, HostSpec())
    for section in found:
        if section.type in RULES:
            _rule(draft, section)
    for section in found:
        if section.type == "group":
            _group(draft, section, members.pop(section.id, []))
    for group in filter(None, members):
        draft.warn(f"group {group}", "is not defined, so its guests run anywhere; add groups.cfg")
    for section in found:
        for key in sorted(section.keys.keys() - section.taken):
            draft.warn(section.id, f"{key} has no equivalent and was left out")
    _complete_hosts(draft, known, listed=any(entry.type == "node" for entry in entries))
    return draft.finish()


def _read(draft: Draft, paths: Iterable[Path]) -> tuple[list[Section], list[Entry]]:
    found: dict[tuple[bool, str], Section] = {}
    entries = []
    for path in _files(paths):
        text = read_text(path)
        if not text.strip():  # Proxmox has empty files, but a failed export leaves one too.
            draft.warn(str(path), "is empty")
        if text.lstrip().startswith(("[", "{")):
            entries += inventory.parse(text, str(path))
            continue
        for section in sections.parse(text, str(path)):
            first = found.setdefault((section.type == "group", section.id), section)
            if first is not section:
                where = f"{first.source}, line {first.line}"
                raise section.wrong("", f"{section.id} was already defined in {where}")
    return list(found.values()), entries


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        names = ("resources.cfg", "groups.cfg", "rules.cfg", "*.json")
        inside = [file for name in names for file in sorted(path.glob(name))]
        if not inside:
            raise BadInput("bad-import", printable(f"{path} holds none of {', '.join(names)}"))
        yield from inside


def _take_stock(draft: Draft, entry: Entry) -> None:
    if entry.type == "node" and entry.node:
        memory = int(entry.maxmem // 2**20) if entry.maxmem else None
        draft.hosts[entry.node] = HostSpec(memory, int(entry.maxcpu) if entry.maxcpu else None)
        if entry.status and entry.status != "online":
            size = "" if memory else ", and of unlimited size until you give it one"
            draft.warn(entry.node, f"is {entry.status[:20]}; questions take it as up{size}")
    elif entry.guest and entry.node and not entry.template:
        draft.hosts.setdefault(entry.node, HostSpec())
        draft.resources[entry.guest] = ResourceSpec(
            memory=math.ceil((entry.maxmem or 0) / 2**20),
            cpus=math.ceil(entry.maxcpu or 0),
            ha="restart" if entry.hastate else "none",
            state=_STATES.get(
                entry.hastate or "", "stopped" if entry.status == "stopped" else None
            ),
            host=None if entry.status == "stopped" else entry.node,
            failback=bool(entry.hastate),
            migrate=None if entry.type == "qemu" else "restart",
        )


def _manage(draft: Draft, name: str) -> None:
    """Put a guest under HA with Proxmox's defaults, unless it is there already."""
    if name not in draft.resources or draft.resources[name].ha == "none":
        migrate: Any = "restart" if name.startswith("ct:") else None
        draft.resources.setdefault(name, ResourceSpec(migrate=migrate))
        draft.change(name, ha="restart", failback=True)


def _guest(draft: Draft, section: Section) -> None:
    _manage(draft, section.id)
    section.text("comment")
    draft.change(
        section.id,
        state=_STATES[section.choice("state", tuple(_STATES), "started")],
        failback=section.flag("failback", True),
        ops={"start": OpSpec(max_fail_restart=section.number("max_restart", 1))},
    )


def _rule(draft: Draft, section: Section) -> None:
    resources = tuple(dict.fromkeys(_guests(draft, section)))
    options = {}
    if section.type in _NODE_RULES:
        hosts = _other_nodes(draft, section) if _avoids(section) else _nodes(section)
        kind, options = "location", {"hosts": hosts}
    else:
        kind = _AFFINITIES[section.choice("affinity", tuple(_AFFINITIES))]
    state = section.choice("state", ("enabled", "disabled", "contradictory"), "enabled")
    rule = RuleSpec(
        kind,
        resources,
        strict=section.type == "resource-affinity" or section.flag("strict", False),
        enabled=section.text("disable") is None and state != "disabled",
        comment=_comment(section),
        options=options,
    )
    if options.get("hosts") == []:
        draft.warn(section.id, "avoids every known node, and was left out")
    else:
        draft.add_rule(section.id, rule)


def _avoids(section: Section) -> bool:
    if section.type not in _NODE_RULES:
        return False
    return section.choice("affinity", ("positive", "negative"), "positive") == "negative"


def _other_nodes(draft: Draft, section: Section) -> list[str]:
    avoided = _nodes(section)
    if isinstance(avoided, dict):
        draft.warn(section.id, "gives priorities to nodes that it avoids; they were left out")
    for node in avoided:
        if node not in draft.hosts:
            draft.warn(section.id, f"avoids {node}, which is not among the nodes")
    return [host for host in draft.hosts if host not in avoided]


def _group(draft: Draft, section: Section, members: list[str]) -> None:
    options = {"hosts": _nodes(section)}
    strict, comment = section.flag("restricted", False), _comment(section)
    if section.flag("nofailback", False):
        for member in members:
            draft.change(member, failback=False)
    if members:
        draft.add_rule(
            section.id, RuleSpec("location", tuple(members), strict, True, comment, options)
        )
    else:
        draft.warn(f"group {section.id}", "has no guests in resources.cfg and was left out")


def _guests(draft: Draft, section: Section) -> Iterator[str]:
    for written in section.members("resources"):
        name = section.name("resources", written)
        if name.isdecimal():
            name = f"ct:{name}" if f"ct:{name}" in draft.resources else f"vm:{name}"
        _manage(draft, name)
        yield name


def _nodes(section: Section) -> list[str] | dict[str, int]:
    priorities = {}
    for member in section.members("nodes"):
        node, colon, priority = member.partition(":")
        if colon and not re.fullmatch("[0-9]{1,9}", priority):
            raise section.wrong("nodes", f"expected node or node:priority, not {shown(member)}")
        priorities[section.name("nodes", node)] = int(priority or 0)
    return priorities if any(priorities.values()) else list(priorities)


def _comment(section: Section) -> str:
    return unquote(section.text("comment") or "").replace("\0", "")


def _complete_hosts(draft: Draft, known: set[str], listed: bool) -> None:
    for name in [name for name in draft.hosts if known and name not in known]:
        if listed:  # A node that has left the cluster must not count as spare room.
            draft.hosts[name] = HostSpec(memory=0, cpus=0)
        room = ", with no room" if listed else ""
        draft.warn(name, f"is named by a rule but is not among the nodes; it was added{room}")
    if not known:
        draft.warn("hosts", "only nodes that rules name are known; give --hosts or the JSON")
    used: Counter[str | None] = Counter()
    for resource in draft.resources.values():
        used[resource.host] += resource.cpus
    ratio = max((used[name] / h.cpus for name, h in draft.hosts.items() if h.cpus), default=0)
    if ratio > Settings().cpu_ratio:
        draft.settings["cpu_ratio"] = float(min(math.ceil(ratio), 1000))
        draft.warn("cpu-ratio", "was raised to fit the busiest node, as Proxmox sets no limit")
