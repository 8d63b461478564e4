"""What an agent would measure on a simulated host, whose CPUs are shared in proportion."""

from reberth.services.agent.load.window import GuestSample, Sample
from reberth.services.simulator.world.drivers import domain_name
from reberth.services.simulator.world.hosts import Host

_AMPLE_CPUS, _AMPLE_MEMORY = 1024, 2**24  # For a host that declares no size.


def sample_of(host: Host) -> Sample | None:
    site = host.site
    if not (spec := site.recorder.state.spec.hosts.get(host.name)):
        return None
    cpus, memory = spec.cpus or _AMPLE_CPUS, spec.memory or _AMPLE_MEMORY
    running = [guest for guest in host.guests.values() if host.runs(guest.name)]
    wanted = sum(site.demand.get(guest.name, 0.0) for guest in running)
    served = min(1.0, cpus / wanted) if wanted else 1.0
    guests = {}
    for guest in (guest for guest in running if guest.spec.is_guest):
        demand = site.demand.get(guest.name, 0.0)
        since = None if guest.migrated_at is None else round(site.clock.now - guest.migrated_at)
        figures = demand * served, demand * (1 - served), guest.spec.memory, since
        guests[domain_name(host, guest)] = GuestSample(*figures)
    free = memory - sum(guest.spec.memory for guest in running)
    return Sample(cpus, wanted * served, memory, max(0, free), guests, 1 - served, float(free < 0))
