"""Which of a host's network devices are its guests' way out, and whether they are up."""

from msgspec import Struct


class Links(Struct, frozen=True):
    """One reading of the host's network devices."""

    carrier: dict[str, bool] = {}  # Of every device but the guests' own.
    bridges: frozenset[str] = frozenset()  # Those with a physical port.
    used: frozenset[str] = frozenset()  # The devices with a physical port that guests hang on.


class Uplinks:
    def __init__(self) -> None:
        self.own: dict[str, bool] = {}
        self.others: dict[str, bool] = {}  # With none of its own: any bridge may get a guest.
        self.lost = False  # One that has had a carrier has none.
        self._links = Links()
        self._declared: tuple[str, ...] | None = None
        self._used: set[str] = set()  # Or a host would look well as soon as it had been emptied.
        self._had_carrier: set[str] = set()

    def declare(self, names: tuple[str, ...] | None) -> None:
        self._declared = names
        self.see(self._links)

    def see(self, links: Links) -> None:
        self._links, carrier = links, links.carrier
        self._used = {name for name in self._used if name in carrier} | links.used
        names = sorted(self._used) if self._declared is None else self._declared
        self.own = {name: carrier.get(name, False) for name in names} if carrier else {}
        undecided = self._declared is None and not self.own
        self.others = {name: carrier[name] for name in sorted(links.bridges)} if undecided else {}
        self._had_carrier.update(name for name, up in self.own.items() if up)
        self.lost = any(not up and name in self._had_carrier for name, up in self.own.items())
