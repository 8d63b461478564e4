"""A domain as a resource, for `adopt` and `protect`."""

import re
from collections.abc import Container, Iterator

from reberth.events.reports import Inspected
from reberth.events.spec import ResourceSpec
from reberth.events.support.text import listing
from reberth.services.domains.description import describe
from reberth.services.domains.passwords import HIDDEN
from reberth.services.onboarding.findings import SHARE_STATE


def free_name(domain: str, taken: Container[str]) -> str:
    """libvirt allows more in a name than a pool does."""
    name = stem = re.sub(r"[^A-Za-z0-9_.:-]+", "-", domain).lstrip("-")[:120] or "domain"
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


def resource(name: str, host: str, xml: str) -> ResourceSpec:
    domain = describe(xml)
    own_name = None if domain.name == name else domain.name
    return ResourceSpec(xml=xml, domain=own_name, memory=domain.memory, cpus=domain.cpus, host=host)


def obstacles(domain: str, host: str, answer: Inspected) -> Iterator[str]:
    """What its own host says could defeat a failover."""
    if ties := answer.local.get(domain):
        remedy = 'make that available on every host, or set ha = "none"'
        yield f"{domain} is tied to {host} by {listing(ties)}; {remedy}"
    if why := answer.unshared_state.get(domain):
        remedy = f"unless every host sees that, {SHARE_STATE}"
        yield f"{domain} may be unable to fail over: {why}; {remedy}"
    if HIDDEN in answer.domains[domain]:
        effect = "after a failover it has a random one"
        yield f"{domain} has a console password, which the pool does not store; {effect}"
