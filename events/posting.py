"""Parse the commands that outside programs post. One bad event refuses the whole batch."""

import io
import re
from collections.abc import Callable, Iterable
from functools import cache
from itertools import compress
from typing import IO, Any, TypeVar, get_args

import msgspec
from msgspec import inspect

from reberth.events.commands import Apply, Command
from reberth.events.errors import BadInput
from reberth.events.spec import Settings
from reberth.events.support import bulk, encoding
from reberth.events.support.text import listing, printable, suggestion

MAX_BATCH = 100_000
MAX_BYTES = 64 * 2**20
MAX_DEPTH = 32
# An array, or an object whose first line does not close it.
ONE_DOCUMENT = re.compile(rb"\s*(\[|\{[^}\r\n]*[{,\[]?[ \t]*[\r\n]\s*\")")
_LONGEST = {"id": 256, "actor": 256, "reason": 4096, "message": 4096}
_LONGEST_NAME = 128
_PROBLEMS_SHOWN = 20
_JOIN_MARK = "\ufeff".encode()  # Left at the start of a line when files are joined with `cat`.
_TYPES = {kind.__struct_config__.tag: kind for kind in get_args(Command)}

T = TypeVar("T")

_decode = msgspec.json.Decoder(Command).decode


class _Wrong(Exception):
    pass


def read_lines(stream: IO[bytes]) -> list[Command]:
    return parse_lines(stream.read(MAX_BYTES + 1))


def as_utf8(data: bytes) -> bytes:
    try:
        text = encoding.decode(data)
    except encoding.NotText as error:
        raise BadInput("bad-event", str(error)) from None
    bulk.require_few_values(text, "the batch")
    return text.encode()


def parse_lines(data: bytes) -> list[Command]:
    """JSON Lines, or one JSON array. Blank lines count in the numbering."""
    if len(data) > MAX_BYTES:
        raise BadInput("too-large", f"a batch may be at most {MAX_BYTES // 2**20} MiB")
    data = as_utf8(data)
    if (items := _one_document(data)) is not None:
        return _parse_all(enumerate(map(bytes, items), 1), _from_line, "event")
    lines = io.BytesIO(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    stripped = (line.removeprefix(_JOIN_MARK).strip() for line in lines)
    numbered = ((number, line) for number, line in enumerate(stripped, 1) if line)
    return _parse_all(numbered, _from_line, "line")


def _one_document(data: bytes) -> list[msgspec.Raw] | None:
    """The events of an array, or the one event that is spread over several lines."""
    if not ONE_DOCUMENT.match(data):
        return None
    try:
        if data.lstrip().startswith(b"["):
            return msgspec.json.decode(data, type=list[msgspec.Raw])
        return [msgspec.json.decode(data, type=msgspec.Raw)]
    except RecursionError:
        raise BadInput("bad-event", f"it is nested more than {MAX_DEPTH} deep") from None
    except msgspec.DecodeError as error:
        raise BadInput("bad-event", f"this is not JSON: {syntax_problem(error, data)}") from None


def syntax_problem(error: msgspec.DecodeError, data: bytes) -> str:
    problem = str(error).removeprefix("JSON is malformed: ")
    if place := re.search(r" \(byte (\d+)\)", problem):
        line = data.count(b"\n", 0, int(place[1])) + 1
        return f"line {line}: {problem.replace(place[0], '')}"
    return problem


def parse_objects(objects: Iterable[Any], noun: str = "event") -> list[Command]:
    """Events that are already decoded from JSON."""
    return _parse_all(enumerate(objects, 1), _from_object, noun)


def checked(commands: Iterable[Command]) -> list[Command]:
    """Hold commands that were built in Python to the same limits."""
    return _parse_all(enumerate(commands, 1), _from_python, "event")


def _parse_all(
    numbered: Iterable[tuple[int, T]], parse: Callable[[T], Command], noun: str
) -> list[Command]:
    commands: list[Command] = []
    problems: list[str] = []
    for count, (number, item) in enumerate(numbered, 1):
        if count > MAX_BATCH:
            raise BadInput("too-large", f"a batch may hold at most {MAX_BATCH:,} events")
        try:
            commands.append(_within_limits(parse(item)))
        except _Wrong as wrong:
            if len(problems) == _PROBLEMS_SHOWN:
                problems.append(f"{noun} {number} is wrong too; the rest were not read")
                break
            problems.append(f"{noun} {number}: {printable(str(wrong)[:600])}")
    if problems:
        raise BadInput("bad-event", "\n".join(problems))
    return commands


def _from_line(line: bytes) -> Command:
    try:
        try:
            command: Command = _decode(line)
        except msgspec.ValidationError:
            return _from_object(msgspec.json.decode(line))
        if _nested(type(command)):
            return _from_object(msgspec.json.decode(line))
    except RecursionError:
        raise _Wrong(f"nested more than {MAX_DEPTH} deep") from None
    except msgspec.DecodeError as error:
        detail = str(error).removeprefix("JSON is malformed: ")
        raise _Wrong(f"not one JSON object on one line ({detail})") from None
    return command


def _from_python(command: Command) -> Command:
    """A dict may stand where a spec belongs, so it is read as if it had been posted."""
    if not _nested(type(command)):
        return command
    try:
        written = msgspec.to_builtins(command)
    except RecursionError:
        raise _Wrong(f"nested more than {MAX_DEPTH} deep") from None
    if isinstance(command, Apply):
        settings = getattr(command.pool, "settings", None)
        if isinstance(settings, Settings):  # msgspec writes out some defaults, such as 1.0.
            chosen = {"mode": settings.mode, **settings.chosen()}
            written["pool"]["settings"] = msgspec.to_builtins(chosen)
    return _from_object(written)


def _from_object(item: Any) -> Command:
    if not isinstance(item, dict):
        raise _Wrong("an event is a JSON object")
    given = {_field_name(key): value for key, value in item.items()}
    if len(given) < len(item):
        raise _Wrong("a key is given twice, in two spellings")
    if not isinstance(tag := given.pop("type", None), str):
        raise _Wrong('it needs a "type", such as "op.failed" or "heartbeat"')
    tag = tag.strip().lower().replace("_", "-")
    if tag not in _TYPES:
        raise _Wrong(f"there is no type {tag[:64]}{suggestion(tag, _TYPES)}")
    known = _TYPES[tag].__struct_fields__
    if stranger := next((key for key in given if key not in known), None):
        raise _Wrong(f"{tag} has no key {stranger[:64]}{suggestion(stranger, known)}")
    if type(given.get("id")) is int:
        given["id"] = str(given["id"])
    if isinstance(given.get("op"), str):
        given["op"] = given["op"].strip().lower()
    present = {key: value for key, value in given.items() if value is not None}
    for key, shape in _nested(_TYPES[tag]).items():
        if key in present:
            present[key] = _known_keys(present[key], shape, key)
    try:
        command: Command = msgspec.convert(present, _TYPES[tag])
    except msgspec.ValidationError as error:
        raise _Wrong(_reworded(str(error))) from None
    if isinstance(command, Apply):
        written = {*command.reset, *present["pool"].get("settings", ())}
        return msgspec.structs.replace(command, reset=command.pool.settings.at_default(written))
    return command


def _field_name(key: object) -> str:
    return str(key).lower().replace("-", "_")


@cache
def _nested(struct: type) -> dict[str, inspect.Type]:
    """The fields that have a struct somewhere inside."""
    shape = inspect.type_info(struct)
    fields = shape.fields if isinstance(shape, inspect.StructType) else ()
    return {field.name: field.type for field in fields if _has_struct(field.type)}


def _has_struct(shape: inspect.Type) -> bool:
    match shape:
        case inspect.DictType(value_type=inner) | inspect.CollectionType(item_type=inner):
            return _has_struct(inner)
        case inspect.UnionType(types=options):
            return any(map(_has_struct, options))
    return isinstance(shape, inspect.StructType)


def _known_keys(value: Any, shape: inspect.Type, place: str) -> Any:
    """The value with its keys in their one spelling. Wrong types are left for msgspec to name.

    Specs cannot refuse unknown keys themselves, because stored events are read through them too.
    """
    match shape, value:
        case inspect.StructType(cls=struct), dict():
            known, nested, fields = struct.__struct_fields__, _nested(struct), {}
            for written, member in value.items():
                key = written if written in known else _field_name(written)
                if key not in known:
                    hint = suggestion(key, known) or f"; its keys are {listing(known, len(known))}"
                    raise _Wrong(f"{place} has no key {key[:64]}{hint}")
                if key in fields:
                    raise _Wrong(f"{place}.{key} is given twice, in two spellings")
                inner = nested.get(key)
                fields[key] = _known_keys(member, inner, f"{place}.{key}") if inner else member
            return fields
        case inspect.DictType(value_type=inner), dict():
            return {
                name: _known_keys(member, inner, f"{place}.{str(name)[:_LONGEST_NAME]}")
                for name, member in value.items()
            }
        case inspect.CollectionType(item_type=inner), list() | tuple():
            return [_known_keys(each, inner, f"{place}[{n}]") for n, each in enumerate(value, 1)]
        case inspect.UnionType(types=options), _:
            for option in options:
                value = _known_keys(value, option, place)
    return value


def _reworded(problem: str) -> str:
    what, _, place = problem.replace("`", "").partition(" - at $.")
    what = re.sub(r"^Object missing required field (.*)", r"\1 is missing", what)
    what = what.replace("Invalid enum value", "cannot be").replace("Expected", "expected")
    return f"{place}: {what}" if place else what


def _within_limits(command: Command) -> Command:
    for key in compress(command.__struct_fields__, msgspec.structs.astuple(command)):
        value = getattr(command, key)
        if isinstance(value, str):
            if len(value) <= _LONGEST_NAME and value.isascii():
                continue
            if len(value) > (longest := _LONGEST.get(key, _LONGEST_NAME)):
                raise _Wrong(f"{key} is longer than {longest:,} characters")
            if not value.isascii() and re.search("[\ud800-\udfff]", value):
                raise _Wrong(f"{key} is not valid text")
        elif key == "rule" and _deeper(value.options, MAX_DEPTH):
            raise _Wrong(f"nested more than {MAX_DEPTH} deep")
    return command


def _deeper(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper(each, depth - 1) for each in inner)
