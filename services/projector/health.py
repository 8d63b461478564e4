"""What the verdicts on storage mean for each resource."""

from collections.abc import Container

from reberth.events.health import IN_TROUBLE, Standing
from reberth.events.support.text import listing
from reberth.services.projector.state import Host, State

_OUT_OF_REACH: tuple[Standing, ...] = ("absent", *IN_TROUBLE)


def needs(state: State, name: str) -> tuple[str, ...]:
    """The storage that a resource is known to need."""
    declared = state.spec.resources[name].storage
    found = state.resources[name].storage if declared is None else declared
    return tuple(each for each in found or () if each in state.spec.storage)


def storage_that_is(host: Host, standings: Container[Standing]) -> list[str]:
    return [name for name, verdict in host.storage.items() if verdict.standing in standings]


def missed(
    state: State, name: str, host: str, standings: Container[Standing] = IN_TROUBLE
) -> list[str]:
    """The storage that the resource needs, and that this host has trouble with."""
    troubled = storage_that_is(state.hosts[host], standings)
    return [each for each in needs(state, name) if each in troubled] if troubled else []


def why_barred(state: State, name: str, host: str) -> str | None:
    return _why_barred(state, name, storage_that_is(state.hosts[host], _OUT_OF_REACH))


def _why_barred(state: State, name: str, out_of_reach: list[str]) -> str | None:
    """A guest whose disks no agent has seen yet may need any storage."""
    spec = state.spec.resources[name]
    unseen = spec.is_guest and spec.storage is None and state.resources[name].storage is None
    lacking = [each for each in out_of_reach if unseen or each in needs(state, name)]
    return f"cannot reach the storage {listing(lacking)}" if lacking else None


def restrict(state: State, barred: dict[str, dict[str, str]], pinned: dict[str, str]) -> None:
    """Nothing goes where its storage is out of reach, and nothing migrates with its I/O hung."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for name, host in state.hosts.items():
        if host.state == "up" and (out_of_reach := storage_that_is(host, _OUT_OF_REACH)):
            alike.setdefault(tuple(out_of_reach), []).append(name)
            for each in host.holds:
                if away := missed(state, each, name):
                    pinned.setdefault(each, f"waits for the storage {listing(away)}")
    for lacking, hosts in alike.items():
        for each in state.resources:
            if why := _why_barred(state, each, list(lacking)):
                barred[each] = dict.fromkeys(hosts, why) | barred.get(each, {})


def of_host(host: Host) -> str | None:
    """Its troubles, for status."""
    troubles = [
        f"cannot reach the storage {name}: {verdict.evidence}"
        for name, verdict in host.storage.items()
        if verdict.standing in _OUT_OF_REACH
    ]
    if host.uplinks:
        troubles.append(host.uplinks.evidence)
    return "; ".join(troubles) or None


def of_resource(state: State, name: str, host: str | None) -> str | None:
    away = missed(state, name, host) if host else None
    return f"{host} cannot reach the storage {listing(away)}" if away else None
