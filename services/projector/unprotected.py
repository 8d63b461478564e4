"""The domains that hosts have and the pool does not manage. Nothing restarts them."""

from reberth.events.views import DomainState
from reberth.services.domains.identity import Identity
from reberth.services.projector.index import index_of
from reberth.services.projector.state import State


def on(state: State, name: str) -> dict[str, DomainState]:
    host = state.hosts[name]
    if not host.alive or not (host.others or host.shut_off):
        return {}
    index = index_of(state)
    return {
        domain: "running" if domain in host.others else "shut-off"
        for domain, each in sorted((host.shut_off | host.others).items())
        if not each.incoming and not index.guest(domain, Identity(each.uuid, each.disk))
    }
