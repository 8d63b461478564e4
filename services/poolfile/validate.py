"""Whether the parts of a pool make sense together."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from reberth.events.errors import BadInput
from reberth.events.spec import Device, HostSpec, PoolSpec, ResourceSpec, RuleSpec, Settings
from reberth.events.support.text import duration, listing, printable, suggestion
from reberth.events.watchdog_timing import LEAST_TIMEOUT, MOST_TIMEOUT
from reberth.services.domains.description import Description, describe, foreign_type
from reberth.services.domains.identity import uuid_of
from reberth.services.planner.rules import registry
from reberth.services.poolfile import keys, leases, storage, write
from reberth.services.poolfile.problems import Findings, Place, Problem
from reberth.services.poolfile.shapes import dashed, within
from reberth.workers.secrets import is_reference

_SECRET = re.compile(r"(passw(or)?d|passphrase|secret|token|community|(api|secret)[_-]?key)$", re.I)
_REFERENCE = re.compile(r"env:[A-Za-z_][A-Za-z0-9_]*|file:/.+")
_DRIVER_OF = {
    "xml": "libvirt",
    "domain": "libvirt",
    "command": "process",
    "agent": "ocf",
    "params": "ocf",
}


def problems(spec: PoolSpec, now: float = 0.0, since: PoolSpec | None = None) -> list[Problem]:
    """Everything that would keep this spec from loading as a file.

    A lease with no start begins at `now`. With `since`, the spec in force, only what the change
    brings is reported, so that a plugin that went missing does not block every other command.
    """
    found, old = Findings(), since or PoolSpec()
    fresh: dict[str, Any] = {}
    for section, most in keys.LIMITS.items():
        members, before = getattr(spec, section), getattr(old, section)
        try:
            within(members, most)
        except BadInput as error:
            return [Problem(section, error.code, error.message)]
        fresh[section] = {name: new for name, new in members.items() if before.get(name) != new}
    keys.POOL.read(write.document(PoolSpec(spec.settings, **fresh)), (), found)
    edited = fresh["resources"] if since and _keeps_names(spec, since, fresh["resources"]) else None
    relations(spec, now, found, edited=edited)
    inherited = Findings()
    if since and found.problems:
        relations(since, now, inherited)
    return [problem for problem in found.problems if problem not in inherited.problems]


def _keeps_names(spec: PoolSpec, since: PoolSpec, fresh: Mapping[str, ResourceSpec]) -> bool:
    """Whether every host, resource and domain goes on by its name and UUID, and none is added."""

    def identity(each: ResourceSpec) -> tuple[object, ...]:
        return each.driver, each.domain, each.xml, uuid_of(each)

    old = since.resources
    return (
        spec.hosts.keys() == since.hosts.keys()
        and len(spec.resources) == len(old)
        and all(name in old and identity(old[name]) == identity(fresh[name]) for name in fresh)
    )


def is_secret(param: str) -> bool:
    return _SECRET.search(param) is not None


def relations(
    spec: PoolSpec,
    now: float,
    found: Findings,
    known: Mapping[str, Description] = {},
    edited: Mapping[str, ResourceSpec] | None = None,
) -> None:
    """`known` describes those resources' XML that the caller has parsed already.

    With `edited`, the other resources can have no new problem, and are passed over.
    """
    resources = spec.resources if edited is None else edited
    _settings(spec.settings, found)
    for name, host in spec.hosts.items():
        _fence(("hosts", name, "fence"), host, found)
        _dimensions(("hosts", name, "capacity"), host.capacity, found)
        if host.uri and re.match(r"[^/]*//[^/@]*:[^/]*@", host.uri):
            message = "a password would be kept in the log; use keys or certificates"
            found.add(("hosts", name, "uri"), "literal-secret", message)
    for name, resource in resources.items():
        _driver(("resources", name), resource, found)
        _references(("resources", name), resource, spec, found)
    _domains(resources, found, known)
    _order(spec.resources, found)
    for name, rule in spec.rules.items():
        _rule(name, rule, spec, found)
    leases.check(spec, now, found)
    storage.check(spec, found)


def _settings(settings: Settings, found: Findings) -> None:
    least = 2 * settings.heartbeat
    limits = {"host-timeout": settings.host_timeout, "watchdog-lease": settings.watchdog_lease}
    for key, seconds in limits.items():
        if seconds < least and found.readable(("pool", "heartbeat")):
            message = (
                f"{duration(seconds)} would let one late heartbeat cost a host; "
                f"give at least two heartbeats, {duration(least)}"
            )
            found.add(("pool", key), "timeout-too-short", message)
    if not LEAST_TIMEOUT <= settings.watchdog_timeout <= MOST_TIMEOUT:
        message = (
            f"give {duration(LEAST_TIMEOUT)} to {duration(MOST_TIMEOUT)}: "
            "a quarantine, or a restart of the agent, has to fit in it"
        )
        found.add(("pool", "watchdog-timeout"), "bad-value", message)
    for number, notifier in enumerate(settings.notify, 1):
        place: Place = ("pool", "notify", number)
        if (notifier.webhook is None) == (not notifier.command) and found.intact(place):
            found.add(place, "bad-notifier", "give either a webhook or a command")
        if notifier.webhook is not None:
            _webhook((*place, "webhook"), notifier.webhook, found)


def _webhook(place: Place, url: str, found: Findings) -> None:
    if is_reference(url) or re.match(r"https?://[^/]*@", url):
        _secret(place, url, found)
    elif not re.match(r"https?://[^/\s]", url):
        found.add(place, "bad-notifier", "expected an http:// or https:// URL, or a reference")


def _secret(place: Place, value: str, found: Findings) -> None:
    if not _REFERENCE.fullmatch(value):
        message = 'a secret would be kept in the log; write "env:NAME" or "file:/absolute/path"'
        found.add(place, "literal-secret", message)


def _dimensions(place: Place, amounts: Mapping[str, int], found: Findings) -> None:
    for key in ("memory", "cpus"):
        if key in amounts:
            found.add((*place, key), "bad-value", f"{key} is a key of its own; move it out of here")


def _fence(place: Place, host: HostSpec, found: Findings) -> None:
    for number, level in enumerate(host.fence, 1):
        here = (*place, number)
        if not level.devices and not level.watchdog and found.intact(place):
            found.add(here, "bad-fence", "a level with no device proves nothing; add one")
        for position, device in enumerate(level.devices, 1):
            _device((*here, "all", position) if len(level.devices) > 1 else here, device, found)


def _device(place: Place, device: Device, found: Findings) -> None:
    for key in device.params:
        if key.lower() in ("action", "option"):  # `option` is its old name.
            message = "leave it out; a host is always fenced with off, then read back with status"
            found.add((*place, "params", key), "bad-fence", message)
    _params(place, device.params, found)


def _params(place: Place, params: Mapping[str, str], found: Findings) -> None:
    for key, value in params.items():
        if is_reference(value) or (value and is_secret(key)):
            _secret((*place, "params", key), value, found)


def _driver(place: Place, resource: ResourceSpec, found: Findings) -> None:
    for key, driver in _DRIVER_OF.items():
        if driver != resource.driver:
            if getattr(resource, key) and found.readable((*place, "driver")):
                message = f'this is not for the {resource.driver} driver; set driver = "{driver}"'
                found.add((*place, key), "wrong-driver", message)
        elif key in ("command", "agent") and not getattr(resource, key):
            found.add((*place, key), "missing-key", f"the {driver} driver needs this key")
    if resource.driver == "process" and resource.migrate == "live":
        message = 'a process cannot move live; write "restart"'
        found.add((*place, "migrate"), "wrong-driver", message)
    _params(place, resource.params, found)
    for op, settings in resource.ops.items():
        if op != "monitor" and settings.interval is not None:
            found.add((*place, "ops", op, "interval"), "bad-value", "only monitor has an interval")


def _references(place: Place, resource: ResourceSpec, spec: PoolSpec, found: Findings) -> None:
    if resource.host is not None and resource.host not in spec.hosts:
        found.unknown((*place, "host"), "host", resource.host, spec.hosts)
    if resource.needs:
        _dimensions((*place, "needs"), resource.needs, found)
    if resource.after:
        _resources((*place, "after"), resource.after, spec, found)


def _resources(place: Place, names: Iterable[str], spec: PoolSpec, found: Findings) -> None:
    for name, times in Counter(names).items():
        if name not in spec.resources:
            found.unknown(place, "resource", name, spec.resources)
        elif times > 1:
            found.add(place, "repeated-name", f"{name} is listed more than once")


def _domains(
    resources: Mapping[str, ResourceSpec], found: Findings, known: Mapping[str, Description]
) -> None:
    """Two resources for one domain could start it on two hosts."""
    owners: dict[tuple[str, str], str] = {}
    for name, resource in resources.items():
        if resource.driver != "libvirt":
            continue
        identities = [("name", resource.domain or name)]
        if resource.stored_xml and resource.stored_xml.uuid:
            identities.append(("UUID", resource.stored_xml.uuid.replace("-", "")))
        elif resource.xml is not None and (uuid := _described(name, resource, found, known)):
            identities.append(("UUID", uuid))
        for identity in identities:
            if (owner := owners.setdefault(identity, name)) != name:
                message = f"its domain has the same {identity[0]} as that of {owner}; keep only one"
                found.add(("resources", name), "repeated-domain", message)
                break


def _described(
    name: str, resource: ResourceSpec, found: Findings, known: Mapping[str, Description]
) -> str | None:
    try:
        domain = known.get(name) or describe(resource.xml)
    except BadInput as error:
        found.add(("resources", name, "xml"), error.code, error.message)
        return None
    if kind := foreign_type(resource.xml or ""):
        message = f"this is a domain of type {kind}; only kvm and qemu guests can be managed"
        found.add(("resources", name, "xml"), "unsupported-domain", message)
    if domain.name != (resource.domain or name):
        message = f'the XML names the domain {domain.name}; write domain = "{domain.name}"'
        found.add(("resources", name, "domain"), "bad-xml", message)
    return domain.uuid


def _order(resources: Mapping[str, ResourceSpec], found: Findings) -> None:
    waits = {name: resource.after for name, resource in resources.items() if resource.after}
    for _ in range(20):
        try:
            return TopologicalSorter(waits).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
        ring = " after ".join(cycle) if len(cycle) <= 8 else listing(cycle[1:])
        message = f"these would wait for each other for ever: {ring}; drop one of the links"
        found.add(("resources", cycle[0], "after"), "after-cycle", message)
        for name in cycle[1:]:
            del waits[name]
    return None


def _rule(name: str, rule: RuleSpec, spec: PoolSpec, found: Findings) -> None:
    place = ("rules", name)
    if not rule.resources and found.intact((*place, "resources")):
        found.add((*place, "resources"), "missing-key", "name at least one resource")
    _resources((*place, "resources"), rule.resources, spec, found)
    if not found.readable((*place, "type")) or found.full:
        return
    own_keys = registry.option_keys(rule.type)
    for problem in registry.problems(rule, spec):
        key, message = problem.key, problem.message
        if problem.code == "unknown-key" and not suggestion(key, own_keys):
            message += found.hint(key, keys.RULE.kinds)
        if found.intact(place) or key:
            found.add((*place, dashed(key)) if key else place, problem.code, printable(message))
