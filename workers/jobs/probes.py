"""The job that asks a host's libvirt what runs there."""

from reberth.events.jobs import HypervisorAsked
from reberth.workers.jobs import readings
from reberth.workers.jobs.requests import DomainList, ListDomains, Post, Work


def ask_libvirt(host: str, token: str) -> Work[None]:
    target = yield from readings.read_target(host)
    found = DomainList(None, f"no uri is published for {host}")
    if target and target.uri:
        found = yield ListDomains(target.uri, readings.LIBVIRT_DEADLINE)
    yield Post(
        HypervisorAsked(host=host, token=token, domains=found.domains, problem=found.problem)
    )
