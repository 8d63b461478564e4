"""A pool file from what the agents see."""

import json
import stat
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events.client import Client
from reberth.events.commands import Inspect
from reberth.events.errors import BadInput, ReberthError
from reberth.events.redis import inboxes
from reberth.events.reports import Inspected, Machine
from reberth.events.spec import HostSpec, PoolSpec, ResourceSpec
from reberth.events.support.files import replace_file
from reberth.events.support.text import listing, printable, unknown
from reberth.services.domains.identity import uuid_in
from reberth.services.onboarding import asking, candidates, slot_places
from reberth.services.onboarding.findings import HAZARDS
from reberth.services.poolfile import load, source, write
from reberth.services.projector.state import State
from reberth.services.projector.views import exported

_HEADER = """\
# Written by `reberth adopt`. A host with no fence device is never taken for dead, so add to each:
#   fence = [{ agent = "fence_ipmilan", params = { ip = "bmc1", username = "admin", password = "env:BMC_PASSWORD" } }]
"""  # noqa: E501


class Adopted(NamedTuple):
    spec: PoolSpec
    flags: list[str]  # What would defeat a failover, and what was left out.


def adopt(client: Client, state: State, named: tuple[str, ...], uri: str, wait: float) -> Adopted:
    reporting = sorted(inboxes.agents(client.link))
    if not reporting:
        message = "no agent has reported lately; run `reberth agent` on each host first"
        raise ReberthError("no-agents", message)
    for host in named:
        if host not in reporting:
            raise unknown("agent", host, reporting)
    hosts = named or tuple(reporting)
    answers = asking.inspect(client, Inspect(hosts=hosts, describe=True, shut_off=True), wait)
    failures = [f"{host} did not answer" for host in hosts if host not in answers]
    failures += [f"{host}: {answer.error}" for host, answer in answers.items() if answer.error]
    if failures:  # A file without that host's guests would look complete.
        remedy = "mend that, or name only the hosts to adopt"
        raise ReberthError("not-inspected", f"{'; '.join(failures)}; {remedy}")
    return extended(exported(state), {host: answers[host] for host in hosts}, uri)


def extended(pool: PoolSpec, answers: Mapping[str, Inspected], uri: str) -> Adopted:
    """The pool, with the hosts and domains that it does not have yet."""
    hosts, resources = dict(pool.hosts), dict(pool.resources)
    managed = _identities(pool)
    places = defaultdict[str, list[str]](list)
    for host, answer in answers.items():
        machine = answer.machine or Machine()
        address = uri.replace("{host}", host) if "libvirt" in machine.drivers else None
        hosts.setdefault(host, HostSpec(machine.memory, machine.cpus, uri=address))
        for domain in sorted(answer.domains):
            if managed.isdisjoint((domain, uuid_in(answer.domains[domain]))):
                places[domain].append(host)
    flags: list[str] = []
    for domain, found in places.items():
        running = [host for host in found if domain not in answers[host].shut_off]
        host, *others = running or found
        answer, name = answers[host], candidates.free_name(domain, resources)
        try:
            # Hosts that ran it before may have kept its definition.
            if any(running or answers[h].domains[domain] != answer.domains[domain] for h in others):
                raise BadInput("repeated-domain", "another host has a domain of that name")
            resource = candidates.resource(name, host, answer.domains[domain])
        except BadInput as error:
            flags += [f"{domain} on {h} is left out: {error.message}" for h in (host, *others)]
            continue
        resources[name] = resource if running else replace(resource, state="stopped")
        flags += [*candidates.obstacles(domain, host, answer), *_hazards(domain, host, answer)]
    # A pool that has declared nothing yet starts by observing. Any other keeps its mode.
    is_new = not pool.hosts and not pool.resources
    settings = replace(pool.settings, mode="observe") if is_new else pool.settings
    pool = replace(pool, settings=settings, hosts=hosts, resources=resources)
    slots = slot_places.propose(pool, answers)
    return Adopted(replace(pool, storage=slots.storage), flags + slots.flags)


def _identities(pool: PoolSpec) -> set[str]:
    """The names and UUIDs of its guests' domains."""
    guests = {name: each for name, each in pool.resources.items() if each.is_guest}
    found = {
        key for name, each in guests.items() for key in (each.domain or name, uuid_in(each.xml))
    }
    return found - {""}


def _hazards(domain: str, host: str, answer: Inspected) -> Iterator[str]:
    for hazard in (answer.machine or Machine()).hazards.get(domain, ()):
        what, remedy = HAZARDS.get(hazard, (hazard, "remove it"))
        yield f"{domain} has {what} on {host}; {remedy}"


def save(adopted: Adopted, file: Path) -> None:
    """Each domain's XML gets a file of its own. Nothing that exists is overwritten."""
    spec, files = _with_xml_in_files(adopted.spec, file.parent)
    notes = "".join(f"# {printable(flag)}\n" for flag in adopted.flags)
    _create(files | {file: f"{_HEADER}{notes}\n{write.toml(spec)}"})


def add_to(adopted: Adopted, file: Path, dry_run: bool = False) -> PoolSpec:
    """Add the hosts, guests and storage that a file lacks, and return them. What it says stays."""
    theirs, ours = load.load_change(file).spec, adopted.spec
    has = _identities(theirs)
    guests: dict[str, ResourceSpec] = {}
    for name, each in ours.resources.items():
        if each.is_guest and has.isdisjoint((each.domain or name, uuid_in(each.xml))):
            free = candidates.free_name(name, {*theirs.resources, *guests})
            domain = each.domain or name
            guests[free] = replace(each, domain=None if domain == free else domain)
    hosts = {name: each for name, each in ours.hosts.items() if name not in theirs.hosts}
    storage = slot_places.lacking(theirs.storage, list(ours.storage.items()))
    added = PoolSpec(hosts=hosts, resources=guests, storage=storage)
    if not (hosts or guests or storage):
        return added
    before = source.read_text(file)
    try:  # With the XML in place, so that nothing is written unless the result loads.
        load.parse_change(source.decode(_joined(before, added), str(file)), file.parent)
    except BadInput as error:
        message = f"{file} was left as it is, since it would no longer load: {error.message}"
        raise BadInput("cannot-add", message) from None
    if not dry_run:
        spec, files = _with_xml_in_files(added, file.parent)
        _create(files)
        mode = stat.S_IMODE(file.stat().st_mode)
        replace_file(file.resolve(), _joined(before, spec).encode(), mode=mode)
    return added


def _joined(text: str, added: PoolSpec) -> str:
    if not source.is_json(text):
        return f"{text.rstrip()}\n\n{write.toml(added)}"
    document, new = json.loads(text), write.document(added)
    for section in ("hosts", "resources", *(["storage"] if added.storage else [])):
        document[section] = (document.get(section) or {}) | new[section]
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _with_xml_in_files(spec: PoolSpec, folder: Path) -> tuple[PoolSpec, dict[Path, str]]:
    resources, files = dict(spec.resources), {}
    for name, resource in spec.resources.items():
        if resource.xml:
            files[folder / "domains" / f"{name}.xml"] = resource.xml
            resources[name] = replace(resource, xml=f"domains/{name}.xml")
    return replace(spec, resources=resources), files


def _create(files: Mapping[Path, str]) -> None:
    there = [p for p, text in files.items() if p.exists() and p.read_bytes() != text.encode()]
    if there:
        remedy = "move that away, or add to a pool file with --into"
        message = f"{listing(map(str, there[::-1]), most=3)} would be overwritten; {remedy}"
        raise BadInput("file-exists", message)
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
