"""Find events by a name of any kind, by plan and by the words of their sentences."""

from collections.abc import Sequence
from typing import NamedTuple

from reberth.events.facts import Event
from reberth.events.sentences import sentence
from reberth.services.audit.filters import Filter, hosts_of


class Search(NamedTuple):
    wanted: Filter
    named: Filter  # Its `resources` may also be hosts, rules or leases.
    plan: int | None = None
    words: Sequence[str] = ()  # Case-folded.

    def matches(self, event: Event) -> bool:
        return (
            self.wanted.matches(event)
            and (self.plan is None or getattr(event, "plan", None) == self.plan)
            and self._is_named(event)
            and self._has_words(event)
        )

    def _is_named(self, event: Event) -> bool:
        names = self.named.resources
        return self.named.matches(event) or not names.isdisjoint(hosts_of(event) | terms_of(event))

    def _has_words(self, event: Event) -> bool:
        said = sentence(event).casefold() if self.words else ""
        return all(word in said for word in self.words)


def terms_of(event: Event) -> set[str]:
    """The rules and leases that an event is about."""
    names = {getattr(event, key, None) for key in ("rule", "lease", "subject")}
    names.update(getattr(event, "rules", ()), getattr(event, "leases", ()))
    return {name for name in names if name}
