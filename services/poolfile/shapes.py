"""Kinds of value that hold others. A fault in one member is reported and the rest is read on."""

from collections.abc import Callable
from typing import Any

from msgspec import NODEFAULT, Struct, structs

from reberth.events.errors import BadInput
from reberth.events.support.text import listing
from reberth.services.poolfile import pacemaker_hints
from reberth.services.poolfile.problems import Findings, Place
from reberth.services.poolfile.values import NAME, Kind, Scalar, Schema

MOST_MEMBERS = 100_000


def field_name(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def dashed(key: str) -> str:
    return key.replace("_", "-")


def table(value: Any, most: int = MOST_MEMBERS) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise BadInput("bad-value", "expected a table of keys and values")
    return within(value, most)  # type: ignore[no-any-return]


def within(members: Any, most: int) -> Any:
    if len(members) > most:
        raise BadInput("too-many", f"{len(members):,} entries are over the limit of {most:,}")
    return members


class Many(Kind):
    """A list. One member alone may leave out the brackets, unless `otherwise` says why not."""

    def __init__(self, member: Kind, most: int = MOST_MEMBERS, otherwise: str = "") -> None:
        self.member, self.most, self.otherwise = member, most, otherwise

    def read(self, value: Any, place: Place, found: Findings) -> tuple[Any, ...]:
        if not isinstance(value, list | tuple):
            if self.otherwise:
                raise BadInput("bad-value", self.otherwise)
            value = [value]
        members = []
        for number, member in enumerate(within(value, self.most), 1):
            try:
                members.append(self.member.read(member, (*place, number), found))
            except BadInput as error:
                found.reject((*place, number), error)
        return tuple(members)

    def write(self, value: Any) -> list[Any]:
        return [self.member.write(member) for member in value]

    def schema(self) -> Schema:
        return {"type": "array", "items": self.member.schema(), "maxItems": self.most}


class Named(Kind):
    """A table whose keys the operator chooses, and which are kept exactly as written."""

    def __init__(
        self,
        member: Kind,
        most: int = MOST_MEMBERS,
        key: Scalar = NAME,
        stand_in: Callable[[], Any] | None = None,
    ) -> None:
        self.member, self.most, self.key = member, most, key
        self.stand_in = stand_in  # Keeps the name of a wrong entry known to what refers to it.

    def read(self, value: Any, place: Place, found: Findings) -> dict[str, Any]:
        members = {}
        for key, member in table(value, self.most).items():
            inner = (*place, str(key))
            try:
                members[self.key.parse(key)] = self.member.read(member, inner, found)
            except BadInput as error:
                found.reject(inner, error)
                if self.stand_in:
                    members[str(key)] = self.stand_in()
        return members

    def write(self, value: Any) -> dict[str, Any]:
        return {key: self.member.write(member) for key, member in value.items()}

    def schema(self) -> Schema:
        names = self.key.schema()
        members = self.member.schema()
        return {"type": "object", "propertyNames": names, "additionalProperties": members}


class Record(Kind):
    """A table with known keys, each given as its kind and a line of help."""

    def __init__(self, struct: type[Struct] | None, **keys: tuple[Kind, str]) -> None:
        self.struct, self.keys = struct, keys
        self.kinds = {key: kind for key, (kind, _) in keys.items()}
        fields = structs.fields(struct) if struct else ()
        self.defaults = {field.name: field.default for field in fields}
        self.required = [field.name for field in fields if field.required]

    def read(self, value: Any, place: Place, found: Findings) -> Any:
        fields = self.fields(value, place, found)
        return self.struct(**fields) if self.struct else fields

    def fields(self, value: Any, place: Place, found: Findings) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for written, member in table(value).items():
            key = written if written in self.kinds else field_name(written)
            if key not in self.kinds:
                self.refuse_key(str(written), member, place, found)
            elif member is not None:
                inner = (*place, dashed(key))
                try:
                    if key in fields:
                        raise BadInput("repeated-key", "given twice, in two spellings")
                    fields[key] = self.kinds[key].read(member, inner, found)
                except BadInput as error:
                    found.reject(inner, error)
        for key in self.required:
            if key not in fields:
                found.reject((*place, dashed(key)), BadInput("missing-key", "this key is required"))
                fields[key] = () if isinstance(self.kinds[key], Many) else ""
        return fields

    def refuse_key(self, key: str, value: Any, place: Place, found: Findings) -> None:
        word, known = dashed(field_name(key)), [dashed(key) for key in self.kinds]
        if advice := pacemaker_hints.advice(word, value):
            found.add((*place, key), "pacemaker-key", advice)
            return
        hint = found.hint(word, known)
        if len(place) == 2 and isinstance(value, dict) and not hint:
            name = place[1]
            hint += f'; if "{name}.{key[:128]}" is one name, quote it' if key.isprintable() else ""
        hint = hint or f"; the keys here are {listing(known, most=len(known))}"
        found.add((*place, key), "unknown-key", f"unknown key{hint}")

    def write(self, value: Any) -> dict[str, Any]:
        given = value if isinstance(value, dict) else structs.asdict(value)
        return {
            key: kind.write(given[key])
            for key, kind in self.kinds.items()
            if key in given and given[key] not in (self.defaults.get(key, NODEFAULT), {})
        }

    def schema(self) -> Schema:
        properties = {}
        for key, (kind, description) in self.keys.items():
            described = kind.schema() | {"description": description}
            if self.defaults.get(key) not in (None, NODEFAULT, (), ""):
                described["default"] = kind.write(self.defaults[key])
            properties[dashed(key)] = properties[key] = described
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        return schema | ({"required": self.required} if self.required else {})
