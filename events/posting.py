"""Reads what outside programs post. One bad event refuses the whole batch."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterable
from typing import IO, Any, TypeVar, get_args

import msgspec

from reberth.events.commands import Command
from reberth.events.errors import BadInput
from reberth.events.words import printable, suggestion

MAX_BATCH = 100_000
MAX_BYTES = 64 * 2**20
MAX_DEPTH = 32
_LONGEST = {"id": 256, "actor": 256, "reason": 4096, "message": 4096}
_LONGEST_NAME = 128
_PROBLEMS_SHOWN = 20
_TYPES = {kind.__struct_config__.tag: kind for kind in get_args(Command)}

T = TypeVar("T")

_decode = msgspec.json.Decoder(Command).decode


class _Wrong(Exception):
    pass


def read_lines(stream: IO[bytes]) -> list[Command]:
    return parse_lines(stream.read(MAX_BYTES + 1))


def parse_lines(data: bytes) -> list[Command]:
    """JSON Lines. Blank lines are passed over, but they count in the numbering."""
    if len(data) > MAX_BYTES:
        raise BadInput("too-large", f"a batch may be at most {MAX_BYTES // 2**20} MiB")
    if not (encoding := json.detect_encoding(data)).startswith("utf-8"):
        try:
            data = data.decode(encoding).encode()
        except UnicodeError:
            raise BadInput("bad-event", "line 1: not UTF-8 text") from None
    lines = io.BytesIO(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    stripped = (line.removeprefix(codecs.BOM_UTF8).strip() for line in lines)
    numbered = ((number, line) for number, line in enumerate(stripped, 1) if line)
    return _parse_all(numbered, _from_line, "line")


def parse_objects(objects: Iterable[Any], noun: str = "event") -> list[Command]:
    """Events that are already decoded from JSON."""
    return _parse_all(enumerate(objects, 1), _from_object, noun)


def checked(commands: Iterable[Command]) -> list[Command]:
    """Hold commands that were built in Python to the same limits."""
    return _parse_all(enumerate(commands, 1), lambda command: command, "event")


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
            problems.append(f"{noun} {number}: {printable(str(wrong)[:300])}")
    if problems:
        raise BadInput("bad-event", "\n".join(problems))
    return commands


def _from_line(line: bytes) -> Command:
    try:
        try:
            command: Command = _decode(line)
        except msgspec.ValidationError:
            return _from_object(msgspec.json.decode(line))
    except UnicodeDecodeError:
        raise _Wrong("not UTF-8 text") from None
    except RecursionError:
        raise _Wrong(f"nested more than {MAX_DEPTH} deep") from None
    except msgspec.DecodeError as error:
        detail = str(error).removeprefix("JSON is malformed: ")
        raise _Wrong(f"not one JSON object on one line ({detail})") from None
    return command


def _from_object(item: Any) -> Command:
    if not isinstance(item, dict):
        raise _Wrong("an event is a JSON object")
    given = {str(key).lower().replace("-", "_"): value for key, value in item.items()}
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
    try:
        command: Command = msgspec.convert(present, _TYPES[tag])
    except msgspec.ValidationError as error:
        raise _Wrong(_reworded(str(error))) from None
    return command


def _reworded(problem: str) -> str:
    what, _, place = problem.replace("`", "").partition(" - at $.")
    what = re.sub(r"^Object missing required field (.*)", r"\1 is missing", what)
    what = what.replace("Invalid enum value", "cannot be").replace("Expected", "expected")
    return f"{place}: {what}" if place else what


def _within_limits(command: Command) -> Command:
    for key in command.__struct_fields__:
        value = getattr(command, key)
        if not value:
            continue
        if isinstance(value, str):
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
