"""What changes between two pools, in the words of the pool file."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct

from reberth.events.spec import PoolSpec, ResourceSpec
from reberth.services.domains import differences
from reberth.services.poolfile import keys
from reberth.services.poolfile.shapes import Record, dashed
from reberth.services.poolfile.write import inline

_SIGNS = {"add": "+", "remove": "-", "change": "~"}


class Change(Struct, frozen=True):
    action: Literal["add", "remove", "change"]
    kind: str  # pool, storage, host, resource, rule or lease.
    name: str
    details: tuple[str, ...] = ()  # Such as `memory "8GiB" -> "16GiB"`.

    def __str__(self) -> str:
        subject = f"{_SIGNS[self.action]} {self.kind} {self.name}".rstrip()
        return f"{subject}: {'; '.join(self.details)}" if self.details else subject


def _as_it_is(member: Any) -> Any:
    return member


def diff(
    old: PoolSpec, new: PoolSpec, with_xml: Callable[[ResourceSpec], ResourceSpec] = _as_it_is
) -> list[Change]:
    """`with_xml` is asked only of the resources that differ."""
    return [
        *_changes("pool", keys.SETTINGS, {"": old.settings}, {"": new.settings}),
        *_changes("storage", keys.STORAGE, old.storage, new.storage),
        *_changes("host", keys.HOST, old.hosts, new.hosts),
        *_changes("resource", keys.RESOURCE, old.resources, new.resources, with_xml),
        *_changes("rule", keys.RULE, old.rules, new.rules),
        *_changes("lease", keys.LEASE, old.leases, new.leases),
    ]


def _changes(
    kind: str,
    record: Record,
    old: Mapping[str, Any],
    new: Mapping[str, Any],
    whole: Callable[[Any], Any] = _as_it_is,
) -> Iterator[Change]:
    for name, member in new.items():
        if (was := old.get(name)) is None:
            yield Change("add", kind, name)
        elif member is not was and member != was:
            before, after = (_flat(record.write(whole(each))) for each in (was, member))
            yield Change("change", kind, name, tuple(_details(record, before, after)))
    yield from (Change("remove", kind, name) for name in old if name not in new)


def _flat(written: dict[str, Any]) -> dict[str, Any]:
    ops = written.pop("ops") if isinstance(written.get("ops"), dict) else {}
    return written | {f"ops.{op}.{key}": value for op in ops for key, value in ops[op].items()}


def _details(record: Record, old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for key in old | new:
        if old.get(key) == new.get(key):
            continue
        if key == "xml" and key in old and key in new:
            edits = differences.between(old[key], new[key])
            yield "xml changed" + (f" ({', '.join(edits)})" if edits else "")
        elif key == "xml":
            yield "xml " + ("added" if key in new else "removed")
        else:
            yield f"{dashed(key)} {_value(record, old, key)} -> {_value(record, new, key)}"


def _value(record: Record, written: dict[str, Any], key: str) -> str:
    if key in written:
        return inline(written[key])
    default = record.defaults.get(key)
    known = isinstance(default, str | int | float | tuple)
    return inline(record.kinds[key].write(default)) if known else "unset"
