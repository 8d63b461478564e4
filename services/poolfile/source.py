"""Read a text file, and parse it as TOML or JSON, within limits of size and depth."""

import json
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import tomli

from reberth.events.errors import BadInput
from reberth.events.support import bulk, encoding
from reberth.events.support.text import printable
from reberth.events.support.units import shown

MOST_FILE_MIB = 128

# The TOML parser takes quadratic time over a key with very many dots.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){100}""")


def read_text(path: Path, most_mib: int = MOST_FILE_MIB) -> str:
    """The text of a file, with plain line ends."""
    name = printable(str(path))
    most = most_mib * 2**20
    try:
        with path.open("rb") as file:
            oversized = path.stat().st_size > most
            data = b"" if oversized else file.read(most + 1)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise BadInput("unreadable-file", f"cannot read {name}: {cause}") from None
    if oversized or len(data) > most:
        raise BadInput("too-large", f"{name} is over the limit of {most_mib} MiB")
    try:
        text = encoding.decode(data)
    except encoding.NotText as error:
        raise BadInput("bad-encoding", f"{name}, {error}") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def is_json(text: str) -> bool:
    return re.match(r"\s*(\{|\[\s*[{\]])", text) is not None


def decode(text: str, source: str) -> Any:
    """JSON if it looks like JSON, and otherwise TOML."""
    bulk.require_few_values(text, printable(source))
    try:
        if is_json(text):
            return json.loads(text, object_pairs_hook=_without_repeats)
        if _ENDLESS_KEY.search(text):
            raise RecursionError
        return tomli.loads(text)
    except RecursionError:
        raise BadInput("too-deep", f"{printable(source)} is nested too deeply") from None
    except ValueError as error:
        syntax = "JSON" if is_json(text) else "TOML"
        message = printable(f"{source} is not valid {syntax}: {str(error)[:300]}")
        raise BadInput("bad-syntax", message + _lookalike(error)) from None


def _lookalike(error: ValueError) -> str:
    """Name a character such as a no-break space or a curly quote, which looks right on screen."""
    if isinstance(error, json.JSONDecodeError | tomli.TOMLDecodeError):
        found = error.doc[error.pos : error.pos + 1]
        if not found.isascii():
            return f"; found U+{ord(found):04X} {unicodedata.name(found, '')}".rstrip()
    return ""


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {shown(key)} appears twice in one object")
    return table
