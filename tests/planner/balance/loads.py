"""Load as an agent would report it after a whole window of the same."""

from msgspec.structs import replace

from reberth.events.load import SAMPLE_EVERY
from reberth.services.agent.load.window import SAMPLES, GuestSample, Sample, Window


def measured(cpus, memory=1024, free=32768, stalls=0.0, **demands):
    served = min(1, cpus / (sum(demands.values()) or 1))
    guests = {n: GuestSample(d * served, d * (1 - served), memory) for n, d in demands.items()}
    sample = Sample(cpus, sum(demands.values()) * served, 65536, free, guests, 0.0, stalls)
    window = Window()
    for number in range(SAMPLES):
        window.add(number * SAMPLE_EVERY, sample)
    return window.report({name: name for name in demands})


def loaded(situation, cpus, demands, **by_host):
    """`by_host` gives more of a host's figures."""
    load = {
        host: measured(
            cpus,
            **by_host.get(host, {}),
            **{name: demands.get(name, 0) for name, at in situation.homes.items() if at == host},
        )
        for host in situation.hosts
    }
    return replace(situation, load=load)
