"""Work out which hosts the leases in force allow to each resource."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from msgspec import Struct

from reberth.events.spec import ResourceSpec
from reberth.events.support.text import listing
from reberth.services.planner.clauses import HostIndex
from reberth.services.planner.masks import bits


def lineage(tenant: str | None) -> Iterator[str]:
    """`acme`, then `acme/prod`: every name that covers this tenant."""
    return accumulate(tenant.split("/") if tenant else (), lambda a, b: f"{a}/{b}")


class Access(Struct, frozen=True):
    """The hosts that one tenant and reservation may use, and the leases that cover it."""

    allowed: int
    own: int = 0  # The hosts of the leases that cover it.
    leases: tuple[str, ...] = ()


class Tenancy:
    """A lease keeps other tenants off its hosts and, with `confine`, keeps its own on them."""

    def __init__(self, host_index: HostIndex, leases: Mapping[str, tuple[str, ...]]) -> None:
        self._host_index = host_index
        self._specs = host_index.spec.leases
        self._hosts = {name: leases[name] for name in sorted(leases) if name in self._specs}
        self._by_tenant: dict[str, list[str]] = {}
        self._access: dict[tuple[str | None, str | None], Access] = {}
        self.holder: dict[int, str] = {}
        self.shared = host_index.everywhere
        for name, hosts in self._hosts.items():
            mask = host_index.mask(hosts)
            self.shared &= ~mask
            self.holder.update(dict.fromkeys(bits(mask), name))
            for tenant in self._specs[name].tenants:
                self._by_tenant.setdefault(tenant, []).append(name)

    def access(self, resource: ResourceSpec) -> Access:
        key = (resource.tenant, resource.reservation)
        if key not in self._access:
            self._access[key] = self._work_out(*key)
        return self._access[key]

    def _work_out(self, tenant: str | None, reservation: str | None) -> Access:
        leases = sorted({n for each in lineage(tenant) for n in self._by_tenant.get(each, ())})
        own = self._host_index.mask(host for name in leases for host in self._hosts[name])
        confined = any(self._specs[name].confine for name in leases)
        allowed = own if confined else own | self.shared
        return Access(allowed & self._reserved(reservation), own, tuple(leases))

    def _reserved(self, reservation: str | None) -> int:
        """Asking for a lease that is not in force limits nothing."""
        lease, _, number = (reservation or "").partition("/")
        if lease not in self._hosts:
            return self._host_index.everywhere
        numbered = enumerate(self._hosts[lease], 1)
        return self._host_index.mask(host for n, host in numbered if number in ("", str(n)))

    def objection(self, name: str, host: int) -> str | None:
        """Why the leases keep a resource off a host, as the rest of a sentence about the host."""
        resource = self._host_index.spec.resources[name]
        access = self.access(resource)
        if access.allowed >> host & 1:
            return None
        if host in self.holder and not access.own >> host & 1:
            lease = self.holder[host]
            return f"is kept for {listing(self._specs[lease].tenants, 3)} by lease {lease}"
        if not self._reserved(resource.reservation) >> host & 1:
            return f"is outside reservation {resource.reservation}, which it asks for"
        confining = listing(lease for lease in access.leases if self._specs[lease].confine)
        return f"is outside lease {confining}, to which it is confined"
