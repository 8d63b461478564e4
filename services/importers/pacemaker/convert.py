"""From a CIB to a pool that always loads. What has no equivalent is named in a warning."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from msgspec import structs

from reberth.events.spec import HostSpec, RuleSpec
from reberth.services.domains.description import describe
from reberth.services.importers.draft import Imported
from reberth.services.importers.pacemaker import cib, fencing, primitives, utilization
from reberth.services.importers.pacemaker.cib import Element
from reberth.services.importers.pacemaker.constraints import Constraints
from reberth.services.importers.pacemaker.dependencies import Dependencies
from reberth.services.importers.pacemaker.reading import Reading, truth
from reberth.services.poolfile import validate

_PROPERTIES_USED = {
    "fencing-enabled",
    "maintenance-mode",
    "placement-strategy",
    "start-failure-is-fatal",
    "stonith-enabled",
    "symmetric-cluster",
}
_BOOKKEEPING = {
    "cluster-infrastructure",
    "cluster-name",
    "dc-version",
    "have-watchdog",
    "last-lrm-refresh",
}
_STATE_OPTIONS = {"target-role", "is-managed", "maintenance"}


def convert(path: Path, domain_folder: Path | None = None) -> Imported:
    """Domain XML is looked for by its file name in `domain_folder`, then where the CIB says."""
    return _Conversion(Reading(cib.read(path)), domain_folder or path.parent).run()


class _Conversion:
    def __init__(self, reading: Reading, folder: Path) -> None:
        self.reading, self.folder = reading, folder
        self.constraints = Constraints(reading)
        self.dependencies = Dependencies(reading)
        self.in_maintenance: set[str] = set()  # Nodes, by Pacemaker's names.
        self.devices: dict[str, fencing.Stonith] = {}
        self.offered: dict[str, utilization.Amounts] = {}
        self.needed: dict[str, utilization.Amounts] = {}
        self.domains: set[str] = set()

    def run(self) -> Imported:
        reading, configuration = self.reading, self.reading.cib.configuration
        self._properties()
        for node in configuration.within("nodes"):
            self._node(node)
        for element in configuration.within("resources"):
            self._resource(element)
        for tag in configuration.within("tags"):
            reading.aliases[tag.id] = [member.id for member in tag.children]
        for element in configuration.within("constraints"):
            self.constraints.add(element)
            self.dependencies.constraint(element)
        for element in configuration.within("alerts") + configuration.within("acls"):
            reading.warn(element.id, f"this {element.tag} has no equivalent and was left out")
        self.dependencies.finish()
        self.constraints.finish()
        utilization.apply(reading, self.offered, self.needed)
        fencing.apply(reading, self.devices)
        self._migration_uris()
        return reading.finish()

    def _properties(self) -> None:
        reading = self.reading
        if truth(reading.properties.get("maintenance-mode"), False):
            reading.settings["mode"] = "observe"
        # Pacemaker renamed the option, and reads the old name only where the new one is missing.
        fence = "fencing-enabled" if "fencing-enabled" in reading.properties else "stonith-enabled"
        if not truth(reading.properties.get(fence), True):
            reading.warn(fence, "is false, but here a lost host must be proven off")
        unused = reading.properties.keys() - _PROPERTIES_USED - _BOOKKEEPING
        reading.leave_out("cluster properties", sorted(unused))
        reading.leave_out(
            "op_defaults", sorted(reading.op_defaults.keys() - {"timeout", "on-fail"})
        )

    def _node(self, node: Element) -> None:
        reading, uname = self.reading, self.reading.cib.need(node, "uname")
        if node.get("type", "member") not in ("member", "normal") or uname in reading.nodes:
            reading.warn(uname, "only one full cluster member of each name is imported")
            return
        labels: dict[str, str] = {}
        attributes = reading.options([node], "instance_attributes")
        self._service(uname, attributes | reading.cib.transient.get(uname, {}))
        for key, value in attributes.items():
            if key in ("standby", "maintenance"):
                continue
            fits = re.fullmatch(r"[A-Za-z0-9_.:/-]{1,128}", key) and len(labels) < 256
            if fits and value.isprintable() and not validate.is_secret(key):
                labels[key] = value
            else:
                reading.leave_out(uname, [key])
        name = reading.nodes[uname] = reading.name(uname, reading.hosts)
        reading.node_ids[uname] = node.id
        reading.hosts[name] = HostSpec(labels=labels)
        self.offered[name] = utilization.amounts(reading, [node])

    def _service(self, uname: str, attributes: dict[str, str]) -> None:
        """Standby empties a node. Maintenance leaves what runs there alone, and adds nothing."""
        if truth(attributes.get("maintenance"), False):
            self.in_maintenance.add(uname)
            self.reading.warn(uname, "is in maintenance, which a pool file cannot say; cordon it")
        elif truth(attributes.get("standby"), False):
            self.reading.warn(uname, "is in standby, which a pool file cannot say; drain it")

    def _resource(self, element: Element) -> None:
        reading = self.reading
        if element.tag == "primitive":
            self._primitive(element, [])
        elif element.tag == "group":
            self._group(element)
        elif element.tag != "template":
            self._unsupported(element)
        if reading.members.get(element.id):
            reading.top_level.append(element.id)

    def _unsupported(self, element: Element) -> None:
        """A fence device is used wherever it is declared, so a cloned one is simply taken."""
        lost = []
        for inner in _inside(element):
            line = primitives.lineage(self.reading, inner) if inner.tag == "primitive" else [inner]
            if line[-1].get("class") == "stonith":
                self._primitive(inner, [element])
            else:
                lost.append(inner.id)
        if lost or element.tag == "bundle":
            self.dependencies.missing |= dict.fromkeys([element.id, *lost])
        contents = f", with {', '.join(lost)}" if lost else ""
        self.reading.warn(element.id, f"a {element.tag} has no equivalent; left out{contents}")

    def _group(self, group: Element) -> None:
        reading = self.reading
        members, inside = [], list(reading.cib.each(group, "primitive"))
        for primitive in inside:
            self._primitive(primitive, [group])
            members += reading.members.get(primitive.id, [])
        reading.members[group.id] = members = list(dict.fromkeys(members))
        meta = reading.options([group], "meta_attributes")
        if not members:
            reading.warn(group.id, "this group has no imported resource and was left out")
        collocated, ordered = (truth(meta.get(key), True) for key in ("collocated", "ordered"))
        self.dependencies.group(group.id, [each.id for each in inside], collocated or ordered)
        if len(members) > 1 and collocated:
            reading.add_rule(group.id, RuleSpec("together", tuple(members)))
        if ordered:
            self.constraints.chain(group.id, pairwise([name] for name in members))

    def _primitive(self, primitive: Element, parents: list[Element]) -> None:
        reading, line = self.reading, primitives.lineage(self.reading, primitive)
        meta = reading.rsc_defaults | reading.options(line + parents, "meta_attributes")
        if reading.options(parents, "meta_attributes").get("target-role", "").lower() == "stopped":
            meta["target-role"] = "stopped"
        if line[-1].get("class") == "stonith":
            if device := fencing.stonith(reading, line, meta):
                self.devices[primitive.id] = device
            return
        for template in line[1:]:
            reading.aliases.setdefault(template.id, []).append(primitive.id)
        name = reading.name(reading.cib.need(primitive, "id"), reading.resources)
        spec = primitives.resource(reading, name, line, parents, meta, self.folder)
        if spec is None or (spec.xml and not self._is_new_domain(primitive, spec.xml)):
            self.dependencies.missing[primitive.id] = None
            return
        nodes = reading.cib.active.get(primitive.id, [])
        hosts = [reading.nodes[node] for node in nodes if node in reading.nodes]
        if len(hosts) > 1:
            reading.warn(primitive.id, f"is active on {', '.join(hosts)}; the first is taken")
        reading.resources[name] = structs.replace(spec, host=hosts[0] if hosts else None)
        reading.members[primitive.id] = [name]
        self.needed[name] = utilization.amounts(reading, line + parents)
        if why := self._why_ignored(nodes, line + parents):
            reading.ignore(name, why)

    def _why_ignored(self, nodes: list[str], line: list[Element]) -> str | None:
        reading = self.reading
        for node in nodes:
            if node in self.in_maintenance:
                return f"it is on {node}, which is in maintenance"
            if node not in reading.nodes:  # Starting it on a host would run it twice.
                return f"it is on {node[:200]}, which is not among the hosts"
        options = reading.conditional(line + reading.section("rsc_defaults"), "meta_attributes")
        if decisive := sorted(options & _STATE_OPTIONS):
            return f"its {decisive[0]} depends on a rule expression"
        return None

    def _is_new_domain(self, primitive: Element, xml: str) -> bool:
        domain = describe(xml)
        identities = {domain.name, domain.uuid} - {""}
        if identities & self.domains:
            self.reading.warn(primitive.id, "runs the same domain as another, and was left out")
            return False
        self.domains |= identities
        return True

    def _migration_uris(self) -> None:
        reading = self.reading
        if not reading.transports:
            return
        (transport, suffix), *others = reading.transports
        if others or not re.fullmatch(r"[a-z0-9]+ [\w.-]*", f"{transport} {suffix}"):
            reading.warn("migration_transport", "has no one usable value; give each host a uri")
            return
        for name, host in reading.hosts.items():
            short, dot, domain = name.partition(".")
            uri = f"qemu+{transport}://{short}{suffix}{dot}{domain}/system"
            reading.hosts[name] = structs.replace(host, uri=uri)


def _inside(element: Element) -> Iterator[Element]:
    for child in element.children:
        if child.tag in ("primitive", "group"):
            yield child
            yield from _inside(child)
