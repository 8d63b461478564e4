"""What differs between two definitions of a domain, in an operator's words."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from reberth.events.errors import BadInput
from reberth.events.support.text import printable, size
from reberth.services.domains import disks
from reberth.services.domains.description import parse, size_of

MOST = 12
_LONGEST = 200
_TOLD_APART = ("name", "memory", "currentMemory", "vcpu", "devices")


def between(old: str, new: str) -> tuple[str, ...]:
    """Only sizes, names and paths are quoted, so nothing secret gets into the log this way."""
    try:
        before, after = parse(old), parse(new)
        found = [*_figures(before, after), *_devices(before, after), *_others(before, after)]
    except BadInput:
        return ()
    more = [f"{len(found) - MOST} more"] if len(found) > MOST else []
    return tuple(printable(each[:_LONGEST]) for each in found[:MOST] + more)


def _figures(before: Element, after: Element) -> Iterator[str]:
    def of(root: Element) -> dict[str, object]:
        memory, cpus = size_of(root)
        return {"name": root.findtext("name", "").strip(), "memory": size(memory), "vCPUs": cpus}

    old, new = of(before), of(after)
    yield from (f"{key} {old[key]} -> {new[key]}" for key in old if old[key] != new[key])
    for tag, key in (("currentMemory", "memory"), ("vcpu", "vCPUs")):
        if old[key] == new[key] and _content(before.find(tag)) != _content(after.find(tag)):
            yield f"<{tag}> changed"


def _devices(before: Element, after: Element) -> Iterator[str]:
    old, new = _by_label(before), _by_label(after)
    for label in old | new:
        was, now = (disks.path_of(side[label]) if label in side else "" for side in (old, new))
        if label not in old or label not in new:
            source = f" ({was or now})" if was or now else ""
            yield f"{label} {'added' if label in new else 'removed'}{source}"
        elif was != now:
            yield f"{label} {was or 'empty'} -> {now or 'empty'}"
        elif _content(old[label]) != _content(new[label]):
            yield f"{label} changed"


def _by_label(root: Element) -> dict[str, Element]:
    """A disk is known by its target, an interface by its address, and the rest by their order."""
    found, count = {}, Counter[str]()
    for device in root.iterfind("devices/*"):
        own = (device.find("mac[@address]"), "address"), (device.find("target[@dev]"), "dev")
        key = next((each.get(name) for each, name in own if each is not None), device.get("type"))
        label = f"{device.tag} {key or ''}".rstrip()
        count[label] += 1
        found[label if count[label] == 1 else f"{label} #{count[label]}"] = device
    return found


def _others(before: Element, after: Element) -> Iterator[str]:
    for tag in dict.fromkeys(each.tag for each in (*before, *after)):
        old, new = (
            [_content(each) for each in root if each.tag == tag] for root in (before, after)
        )
        if old != new and tag not in _TOLD_APART:
            yield f"<{tag}> {'changed' if old and new else 'added' if new else 'removed'}"


def _content(element: Element | None) -> object:
    parts = () if element is None else element.iter()
    return [(each.tag, each.attrib, (each.text or "").strip(), len(each)) for each in parts]
