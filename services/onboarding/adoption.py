"""A pool file from what the agents see."""

import re
from collections import Counter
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
from reberth.events.support.text import listing, printable, unknown
from reberth.services.domains.description import describe
from reberth.services.domains.passwords import HIDDEN
from reberth.services.onboarding import asking
from reberth.services.onboarding.findings import HAZARDS, SHARE_STATE
from reberth.services.poolfile import write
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
    answers = asking.inspect(client, Inspect(hosts=hosts, describe=True), wait)
    failures = [f"{host} did not answer" for host in hosts if host not in answers]
    failures += [f"{host}: {answer.error}" for host, answer in answers.items() if answer.error]
    if failures:  # A file without that host's guests would look complete.
        remedy = "mend that, or name only the hosts to adopt"
        raise ReberthError("not-inspected", f"{'; '.join(failures)}; {remedy}")
    return extended(exported(state), {host: answers[host] for host in hosts}, uri)


def extended(pool: PoolSpec, answers: Mapping[str, Inspected], uri: str) -> Adopted:
    """The pool, with the hosts and running domains that it does not have yet."""
    hosts, resources = dict(pool.hosts), dict(pool.resources)
    managed = {each.domain or name for name, each in resources.items() if each.driver == "libvirt"}
    copies = Counter(domain for answer in answers.values() for domain in answer.domains)
    flags: list[str] = []
    for host, answer in answers.items():
        machine = answer.machine or Machine()
        address = uri.replace("{host}", host) if "libvirt" in machine.drivers else None
        hosts.setdefault(host, HostSpec(machine.memory, machine.cpus, uri=address))
        for domain in sorted(answer.domains.keys() - managed):
            try:
                if copies[domain] > 1:
                    raise BadInput("repeated-domain", "another host has a domain of that name")
                name = _free_name(domain, resources)
                resources[name] = _resource(name, host, answer.domains[domain])
                flags += _obstacles(domain, host, answer, machine)
            except BadInput as error:
                flags.append(f"{domain} on {host} is left out: {error.message}")
    # A pool that has declared nothing yet starts by observing. Any other keeps its mode.
    is_new = not pool.hosts and not pool.resources
    settings = replace(pool.settings, mode="observe") if is_new else pool.settings
    return Adopted(replace(pool, settings=settings, hosts=hosts, resources=resources), flags)


def _resource(name: str, host: str, xml: str) -> ResourceSpec:
    domain = describe(xml)
    own_name = None if domain.name == name else domain.name
    return ResourceSpec(xml=xml, domain=own_name, memory=domain.memory, cpus=domain.cpus, host=host)


def _free_name(domain: str, taken: Mapping[str, object]) -> str:
    """libvirt allows more in a name than a pool does."""
    name = stem = re.sub(r"[^A-Za-z0-9_.:-]+", "-", domain).lstrip("-")[:120] or "domain"
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


def _obstacles(domain: str, host: str, answer: Inspected, machine: Machine) -> Iterator[str]:
    if ties := answer.local.get(domain):
        remedy = 'make that available on every host, or set ha = "none"'
        yield f"{domain} is tied to {host} by {listing(ties)}; {remedy}"
    if why := answer.unshared_state.get(domain):
        remedy = f"unless every host sees that, {SHARE_STATE}"
        yield f"{domain} may be unable to fail over: {why}; {remedy}"
    if HIDDEN in answer.domains[domain]:
        effect = "after a failover it has a random one"
        yield f"{domain} has a console password, which the pool does not store; {effect}"
    for hazard in machine.hazards.get(domain, ()):
        what, remedy = HAZARDS.get(hazard, (hazard, "remove it"))
        yield f"{domain} has {what} on {host}; {remedy}"


def save(adopted: Adopted, file: Path) -> None:
    """Each domain's XML gets a file of its own. Nothing that exists is overwritten."""
    spec, files = adopted.spec, {}
    resources = dict(spec.resources)
    for name, resource in spec.resources.items():
        if resource.xml:
            files[file.parent / "domains" / f"{name}.xml"] = resource.xml
            resources[name] = replace(resource, xml=f"domains/{name}.xml")
    notes = "".join(f"# {printable(flag)}\n" for flag in adopted.flags)
    files[file] = f"{_HEADER}{notes}\n{write.toml(replace(spec, resources=resources))}"
    there = [p for p, text in files.items() if p.exists() and p.read_bytes() != text.encode()]
    if there:
        message = (
            f"{listing(map(str, there[::-1]), most=3)} would be overwritten; choose another folder"
        )
        raise BadInput("file-exists", message)
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
