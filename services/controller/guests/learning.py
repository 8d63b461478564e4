"""What the pool is to learn from a holder's definition. The holder's is the truth."""

from typing import NamedTuple

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.definitions import (
    Definition,
    GuestSnapshot,
    Summary,
    digest,
    digest_of_snapshots,
)
from reberth.events.spec import ResourceSpec
from reberth.services.domains import differences, disks
from reberth.services.domains.description import parse, say_the_same
from reberth.services.domains.identity import digest_of, stored_form
from reberth.services.domains.passwords import hidden
from reberth.services.domains.persistence import outline
from reberth.services.projector.state import Resource, StoredDefinition

Snapshots = tuple[GuestSnapshot, ...]


class Copy(NamedTuple):
    """A domain on a host."""

    host: str
    uuid: str
    summary: Summary


class News(NamedTuple):
    xml: bool
    live_disks: bool
    snapshots: bool
    details: bool  # The summary says all there is to these.
    replaces: str  # The digest of the holder's XML, if the pool's is to replace it.
    missing_snapshots: tuple[str, ...]

    @property
    def to_fetch(self) -> bool:
        return self.xml or self.live_disks or self.snapshots


def news_in(copy: Copy, resource: Resource, spec: ResourceSpec, armed: bool) -> News:
    summary, ours = copy.summary, digest_of(spec)
    stored = resource.definition or StoredDefinition("")
    differs = summary.xml not in ("", ours)
    if resource.definition:
        outdated = summary.xml == stored.replaces and not (
            summary.untouched and summary.basis == ours
        )
    elif summary.untouched:  # An `apply` may have come while it was first started.
        outdated = summary.basis != ours
    else:
        outdated = _is_format_1_leftover(summary, resource, spec)
    replaces = summary.xml if differs and outdated else ""
    if not summary.xml:
        replaces = stored.replaces
    # A guest arrives without its snapshots, and has them only once its host has taken it over.
    missing = stored.missing_snapshots
    if summary.basis:
        missing = ()
    elif copy.host != stored.host:
        missing = tuple(each.name for each in stored.snapshots)
    expected = tuple(each for each in stored.snapshots if each.name not in missing)
    knows_snapshots = bool(summary.basis) or not stored.snapshots or not armed
    return News(
        xml=differs and not replaces,
        live_disks=summary.live_disks not in (None, digest(stored.live_disks)),
        snapshots=knows_snapshots and summary.snapshots != digest_of_snapshots(expected),
        details=not (copy.host == stored.host == resource.last_host)
        or (copy.uuid, replaces) != (stored.uuid, stored.replaces)
        or (not replaces and (summary.memory, summary.cpus) != stored.size)
        or (summary.autostart and not stored.autostart)
        or (bool(summary.xml) and not stored.confirmed),
        replaces=replaces,
        missing_snapshots=missing,
    )


def _is_format_1_leftover(summary: Summary, resource: Resource, spec: ResourceSpec) -> bool:
    """Guests in a log of format 1 were started over whatever definition their host had."""
    if resource.as_applied or summary.basis or not digest_of(spec):
        return False
    return not summary.active or summary.drifted


def learned(
    name: str, copy: Copy, body: Definition, news: News, resource: Resource, spec: ResourceSpec
) -> facts.DefinitionLearned:
    summary, stored = copy.summary, resource.definition
    edited = news.xml and not summary.untouched and _is_edited(body.xml, spec.xml, stored)
    live_disks = body.live_disks if news.live_disks else None
    if edited and summary.live_disks is None and stored and stored.live_disks and spec.xml:
        live_disks = disks.after_edit(stored.live_disks, parse(spec.xml), parse(body.xml))
    missing = _still_missing(stored.snapshots if stored else (), news, body.snapshots)
    delivered = not (stored and stored.replaces) or summary.basis == digest(spec.xml or "")
    return facts.DefinitionLearned(
        resource=name,
        host=copy.host,
        domain=summary.name,
        uuid=copy.uuid,
        xml=stored_form(body.xml) if news.xml else None,
        live_disks=live_disks,
        snapshots=_with_missing(body.snapshots, missing) if news.snapshots else None,
        missing_snapshots=tuple(each.name for each in missing),
        size=None if news.replaces and stored else (summary.memory, summary.cpus),
        persistent=bool(summary.xml),
        autostart=summary.autostart,
        edited=edited,
        replaces=news.replaces,
        overrules=edited and not delivered,
        changes=differences.between(spec.xml, body.xml) if edited and spec.xml else (),
    )


def _is_edited(theirs: str, ours: str | None, stored: StoredDefinition | None) -> bool:
    if ours is None:
        return False
    if stored and stored.confirmed:
        return not say_the_same(theirs, hidden(ours))
    # A file written by hand differs from any domain, by all the defaults that a host adds.
    return outline(parse(theirs)) != outline(parse(ours))


def _still_missing(ours: Snapshots, news: News, theirs: Snapshots) -> Snapshots:
    """All or none, since no host takes a snapshot without its parent."""
    names = set(news.missing_snapshots)
    if any(each.name in names for each in theirs):
        return ()
    return tuple(each for each in ours if each.name in names)


def _with_missing(theirs: Snapshots, missing: Snapshots) -> Snapshots:
    if any(each.current for each in theirs):
        missing = tuple(replace(each, current=False) for each in missing)
    return missing + theirs


def room_for(
    declared: tuple[int, int], was: tuple[int, int], now: tuple[int, int]
) -> tuple[int, int]:
    """The room follows the guest's size, unless an operator had reserved more than it `was`."""
    memory, cpus = (
        max(new, kept) if kept > old else new
        for kept, old, new in zip(declared, was, now, strict=True)
    )
    return memory, cpus
