"""What `apply` does to a guest whose definition its holder may have changed as well."""

import difflib
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events.errors import BadInput, Refused
from reberth.events.spec import ResourceSpec
from reberth.events.stored_xml import unpack
from reberth.events.support.text import printable, size
from reberth.services.controller.commands.written_xml import Written
from reberth.services.domains import disks
from reberth.services.domains.description import parse, say_the_same
from reberth.services.domains.identity import digest_of, uuid_of
from reberth.services.domains.passwords import hidden
from reberth.services.projector.definitions import stored_spec, with_xml
from reberth.services.projector.fold.definitions import larger
from reberth.services.projector.fold.pool import is_same_guest
from reberth.services.projector.index import index_of
from reberth.services.projector.state import State

_DIFF_LINES = 40


class Applied(NamedTuple):
    spec: ResourceSpec
    redefined: bool = False  # The file's XML is to be the guest's.
    warnings: tuple[str, ...] = ()


def applied(state: State, name: str, given: Written, force: bool) -> Applied:
    spec = written = given.spec
    if given.is_faulty and not _is_as_applied(state, name, written):
        return Applied(written)  # Validation names the place.
    if written.stored_xml is None:
        return _without_xml(state, name, replace(written, xml=None))
    in_xml, warnings = given.size, []
    if given.had_password:
        warnings.append(
            f"{name}: the pool stores no password. A domain keeps the one that it has on its "
            "host, and otherwise gets a random one; set it with `virsh edit`"
        )
    old, resource = state.spec.resources.get(name), state.resources.get(name)
    stored = resource and resource.definition
    unchanged = old and _says_the_same(state, old, given)
    redefined, guest = not unchanged or bool(stored and stored.overruled), in_xml
    if old and not redefined:
        spec = replace(spec, stored_xml=old.stored_xml)
        guest = stored.size if stored else in_xml
    elif old and resource and is_same_guest(name, old, stored_spec(state, name), spec):
        spec = _in_place_of_current(state, name, given, force)
        guest = larger(in_xml, stored.size) if stored and resource.holds else in_xml
    asked = written.memory or in_xml[0], written.cpus or in_xml[1]
    extra = asked[0] * (asked[0] > in_xml[0]), asked[1] * (asked[1] > in_xml[1])
    memory, cpus = larger(guest, extra)
    if asked not in (in_xml, old and (old.memory, old.cpus)):
        warnings.append(
            f"{name}: its XML gives it {size(in_xml[0])} and {in_xml[1]} CPUs. `memory` and `cpus` "
            f"only reserve room, here {size(memory)} and {cpus}; to resize it, change its XML"
        )
    return Applied(replace(spec, memory=memory, cpus=cpus), redefined, tuple(warnings))


def _is_as_applied(state: State, name: str, spec: ResourceSpec) -> bool:
    """What an earlier release accepted does not hold up the rest of a file."""
    old = state.spec.resources.get(name, ResourceSpec())
    was, now = ((each.driver, each.domain, digest_of(each)) for each in (old, spec))
    return was == now and old.stored_xml is not None


def _says_the_same(state: State, spec: ResourceSpec, given: Written) -> bool:
    if spec.stored_xml == given.spec.stored_xml:
        return True
    ours = with_xml(state.definitions, spec).xml
    return ours is not None and say_the_same(hidden(ours), unpack(given.packed))


def _without_xml(state: State, name: str, spec: ResourceSpec) -> Applied:
    """Stored XML stays, with what came from it."""
    old = state.spec.resources.get(name)
    if old is None or spec.driver != old.driver or not (now := stored_spec(state, name)).stored_xml:
        return Applied(spec)
    if spec.domain not in (None, old.domain or name, now.domain or name):
        return Applied(spec)
    stored = state.resources[name].definition
    asked = spec.memory or old.memory, spec.cpus or old.cpus
    memory, cpus = larger(asked, stored.size) if stored else asked
    kept = replace(spec, stored_xml=old.stored_xml, domain=old.domain)
    return Applied(replace(kept, memory=memory, cpus=cpus))


def _in_place_of_current(state: State, name: str, given: Written, force: bool) -> ResourceSpec:
    resource, current, spec = state.resources[name], stored_spec(state, name), given.spec
    if _says_the_same(state, current, given):
        return replace(spec, stored_xml=current.stored_xml)
    ours, theirs = with_xml(state.definitions, current).xml, unpack(given.packed)
    if ours is None:
        return spec
    edited = resource.definition and resource.definition.edited
    # A log of format 1 does not say whether its XML came from a file or from the holder.
    unsure = not resource.as_applied and disks.layout(parse(ours)) != disks.layout(parse(theirs))
    if (edited or unsure) and not force:
        why = "was changed both on its host and in the file" if edited else "has other disks now"
        raise Refused(
            "definition-conflict",
            f"{name} {why}. Take the host's XML from `reberth export`, or give --force to "
            f"replace it with the file's:\n{_difference(hidden(ours), theirs)}",
        )
    return spec


def _difference(ours: str, theirs: str) -> str:
    sides = ([line.strip() for line in xml.splitlines()] for xml in (ours, theirs))
    lines = difflib.unified_diff(next(sides), next(sides), "host", "file", lineterm="", n=1)
    return "\n".join(printable(line[:200]) for line in islice(lines, _DIFF_LINES))


def require_own_domains(state: State, changes: Mapping[str, ResourceSpec | None]) -> None:
    """The pool file's own check cannot see a UUID or a name that was learned from a host."""
    index = index_of(state)
    for name, spec in changes.items():
        if spec is None or not spec.is_guest:
            continue
        uuid = uuid_of(spec)
        owner = index.by_uuid.get(uuid) if uuid else index.by_domain.get(spec.domain or name)
        learned = owner and state.resources[owner].definition
        if learned and owner != name and changes.get(owner or "", spec) is not None:
            raise BadInput("repeated-domain", f"{name} has the domain of {owner}; keep only one")
