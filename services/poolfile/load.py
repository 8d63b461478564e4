"""Read a pool file into a PoolSpec, or say everything that is wrong with it."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from reberth.events.errors import BadInput
from reberth.events.spec import PoolSpec, ResourceSpec, Settings
from reberth.events.support.text import listing, printable
from reberth.services.domains.description import Description, describe
from reberth.services.poolfile import keys, power, source, validate, values
from reberth.services.poolfile.problems import Findings, InvalidPool, Problem
from reberth.services.poolfile.shapes import field_name

MOST_XML_MIB = 1

Warn = Callable[[str], None]


class Declared(NamedTuple):
    spec: PoolSpec
    reset: tuple[str, ...]  # The settings that are written with their default values.


def load(path: Path, now: float | None = None, warn: Warn | None = None) -> PoolSpec:
    """A scenario is a pool file too: its steps are passed over."""
    return _load(path, now, warn, alone=True).spec


def load_change(path: Path, now: float | None = None) -> Declared:
    """For `apply`, where the live pool supplies the settings that the file leaves out."""
    return _load(path, now, None, alone=False)


def parse_change(document: dict[str, Any], base: Path) -> Declared:
    document = {key: value for key, value in document.items() if key != "steps"}
    return _parse(document, base, time.time(), None, alone=False)


def _load(path: Path, now: float | None, warn: Warn | None, alone: bool) -> Declared:
    document = read_document(path)
    if not document:  # A failed export leaves such a file, and `--prune` would empty the pool.
        message = f"{printable(str(path))} is empty; for a pool with nothing in it, write [pool]"
        raise BadInput("empty-file", message)
    document.pop("steps", None)
    try:
        return _parse(document, path.parent, time.time() if now is None else now, warn, alone)
    except InvalidPool as error:
        raise InvalidPool(error.problems, str(path)) from None


def read_document(path: Path) -> dict[str, Any]:
    document = source.decode(source.read_text(path), str(path))
    if not isinstance(document, dict):
        raise BadInput("bad-syntax", f"{printable(str(path))} holds a list, not a pool")
    return document


def parse(
    document: dict[str, Any], base: Path | None, now: float = 0.0, warn: Warn | None = None
) -> PoolSpec:
    """XML paths are relative to `base`; with None, no file is read.

    A lease that gives no start begins at `now`, which decides what it overlaps. A caller that
    starts nothing gives `warn`: then an XML file that cannot be read is no error.
    """
    return _parse(document, base, now, warn, alone=True).spec


def _parse(
    document: dict[str, Any], base: Path | None, now: float, warn: Warn | None, alone: bool
) -> Declared:
    found = Findings()
    document = {key: value for key, value in document.items() if key != "$schema"}
    sections = keys.POOL.fields(document, (), found)
    spec = PoolSpec(sections.pop("pool", Settings()), **sections)
    given: set[str] = set()
    described: dict[str, Description] = {}
    for key, written in document.items():
        if field_name(key) == "pool" and isinstance(written, dict):
            given = _given(written)
        if field_name(key) == "resources" and found.readable(("resources",)) and written:
            described = _read_domains(spec.resources, written, base, found, warn)
    for name, lease in spec.leases.items():
        if not lease.hosts and lease.count is None:
            spec.leases[name] = structs.replace(lease, count=1)
    if not any(problem.code == "too-many" for problem in found.problems):
        validate.relations(spec, now, found, described)
    if problems := [each for each in found.problems if alone or not _needs_live(each, given)]:
        raise InvalidPool(problems)
    if warn and (refusal := power.warning(spec.hosts)):
        warn(refusal)
    return Declared(spec, spec.settings.at_default(given))


def _given(written: dict[str, Any]) -> set[str]:
    return {field_name(key) for key, value in written.items() if value is not None}


def _needs_live(problem: Problem, given: set[str]) -> bool:
    """It rests on a setting that is left out, so only the controller can judge it."""
    compared = {"heartbeat", field_name(problem.place.removeprefix("pool."))}
    return problem.code == "timeout-too-short" and not compared <= given


def _read_domains(
    resources: dict[str, ResourceSpec],
    written: dict[str, Any],
    base: Path | None,
    found: Findings,
    warn: Warn | None,
) -> dict[str, Description]:
    files: dict[str, str] = {}
    described, unread = {}, []
    for name, resource in resources.items():
        if resource.xml is None or name not in written:
            continue
        try:
            if resource.xml not in files:
                files[resource.xml] = _xml(resource.xml, base)
            xml = files[resource.xml]
            described[name] = domain = describe(xml)
            resources[name] = _sized(
                name, structs.replace(resource, xml=xml), domain, written[name]
            )
        except BadInput as error:
            if warn and error.code == "unreadable-file":
                unread.append(name)
            else:
                found.reject(("resources", name, "xml"), error)
            resources[name] = structs.replace(resource, xml=None)
    if warn and unread:
        warn(
            f"cannot read the XML of {listing(unread)}, which `apply` needs; "
            "sizes that the pool file leaves out count as 0"
        )
    return described


def _xml(given: str, base: Path | None) -> str:
    if given.lstrip().startswith("<"):
        return given.lstrip()
    if base is None:
        raise BadInput("bad-xml", "no file can be read here; give the XML itself")
    path = base / values.line(given[:4096])
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe would never end.
        raise BadInput("unreadable-file", f"{printable(given)} is not a regular file")
    return source.read_text(path, MOST_XML_MIB).lstrip()


def _sized(
    name: str, resource: ResourceSpec, domain: Description, written: dict[str, Any]
) -> ResourceSpec:
    given = _given(written)
    return structs.replace(
        resource,
        domain=resource.domain or (domain.name if domain.name != name else None),
        memory=resource.memory if "memory" in given else domain.memory,
        cpus=resource.cpus if "cpus" in given else domain.cpus,
    )
