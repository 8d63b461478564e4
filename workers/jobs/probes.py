"""The job that asks a host's libvirt what runs there, when the host's agent is silent."""

from reberth.events.jobs import HypervisorAsked
from reberth.workers.jobs import readings
from reberth.workers.jobs.requests import ListDomains, Post, Work


def ask_libvirt(host: str, token: str) -> Work[None]:
    target = yield from readings.read_target(host)
    domains = None
    if target and target.uri:
        domains = yield ListDomains(target.uri, readings.LIBVIRT_DEADLINE)
    yield Post(HypervisorAsked(host=host, token=token, domains=domains))
