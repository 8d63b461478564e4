"""The pool as a command on one of its members sees it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from reberth.events.errors import TimedOut
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.server import Unavailable, data_directory
from reberth.services.membership import roster
from reberth.services.membership.files import Layout, MemberFiles
from reberth.services.membership.registry import Census, Registry
from reberth.services.membership.roster import Roster

PATIENCE = 90.0
_FAILOVER = 15.0
_GLANCE = 0.2
_JUST_NOW = 2.0


class Pool:
    def __init__(self, files: MemberFiles, link: RedisConnection) -> None:
        self.files = files
        self.registry = Registry(link)

    @classmethod
    def behind(cls, link: RedisConnection) -> Self | None:
        """If that is the Redis of the pool that this machine has joined."""
        data = data_directory()
        if not (link.server.is_on_members and Layout(data).is_member):
            return None
        files = MemberFiles(data)
        ours = files.server("member", files.roster()).url.partition("?")[2]
        return cls(files, link) if link.server.url.partition("?")[2] == ours else None

    def census(self) -> Census:
        return self.until(lambda _: True, "the pool's Redis does not answer", _FAILOVER)

    def until(
        self, condition: Callable[[Census], object], otherwise: str, patience: float = PATIENCE
    ) -> Census:
        """Through any failover."""
        deadline = time.monotonic() + patience
        while True:
            cause = ""
            try:
                census = self.registry.census(self.registry.roster() or self.files.roster())
                if condition(census):
                    return census
            except Unavailable as error:
                cause = f" ({error.message})"
            if time.monotonic() >= deadline:
                raise TimedOut("timeout", otherwise + cause)
            time.sleep(_GLANCE)

    def await_in_effect(self, changed: Roster) -> None:
        """On every carrier that is heard. Any other follows when it is back."""

        def in_effect(census: Census) -> bool:
            heard = census.heard()
            return all(heard[n].version >= changed.version for n in changed.carriers if n in heard)

        self.until(in_effect, "it is stored, but a carrier has not followed; see `reberth members`")

    @contextmanager
    def aside(self, names: list[str]) -> Iterator[None]:
        """Have them give up the Redis primary and the lead, where another can take over."""
        try:
            for name in names:
                self.registry.ask_aside(name)
            late = "the Redis primary or the leader has not moved; see `reberth members`"
            self.until(lambda census: have_stepped_aside(census, names), late)
            yield
        finally:
            with suppress(Unavailable):
                for name in names:
                    self.registry.end_aside(name)


def have_stepped_aside(census: Census, names: list[str]) -> bool:
    heard, servers = census.heard(), census.roster.servers
    unfit = roster.unfit_for_primary(census.roster, {*names, *census.aside})
    takers = {name: heard[name] for name in census.roster.carriers if name in heard.keys() - unfit}
    leaving = [heard[name] for name in names if name in heard]
    if any(each.controller for each in takers.values()) and any(r.controller for r in leaving):
        return False
    if len(servers) == 2:  # A handover from a lone server is under way.
        return False
    can_take = takers and (len(servers) == 1 or len(census.in_step) == len(servers))
    primaries = {name for name, each in census.heard(_JUST_NOW).items() if each.redis == "primary"}
    return bool(primaries) and (primaries.isdisjoint(names) or not can_take)
