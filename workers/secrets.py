"""Read `env:` and `file:` secrets at the moment of use, and hide them in messages."""

import os
from collections.abc import Iterable

from reberth.events.errors import BadInput
from reberth.events.support import encoding
from reberth.events.support.text import printable

SHARED = "REBERTH_SECRETS"  # Names the folder in which a member keeps the pool's secrets.
_LONGEST = 64 * 1024


def is_reference(value: str) -> bool:
    return value.startswith(("env:", "file:"))


def resolve(value: str) -> str:
    """What `env:NAME` or `file:PATH` refers to; any other value stands for itself."""
    if not is_reference(value):
        return value
    kind, _, name = value.partition(":")
    secret = _shared(name) or os.environ.get(name) if kind == "env" else _read(name)
    if not secret:
        raise BadInput("no-secret", f"{printable(value)} is empty or not set on the worker")
    return secret


def _shared(name: str) -> str | None:
    folder = os.environ.get(SHARED)
    path = f"{folder}/{name}"
    return _read(path) if folder and name.isidentifier() and os.path.exists(path) else None


def _read(path: str) -> str:
    try:
        # Without O_NONBLOCK, a named pipe would hold up the fence for ever.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            raw = file.read(_LONGEST + 1) or b""
        if len(raw) <= _LONGEST:
            return encoding.decode(raw).rstrip("\r\n")
        cause = "it is larger than 64 KiB"
    except OSError as error:
        cause = error.strerror or "it cannot be opened"
    except ValueError as error:
        cause = str(error)
    raise BadInput("no-secret", f"cannot read file:{printable(path)} on the worker: {cause}")


def scrub(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret, as written and as a Python program would quote it."""
    spellings = {spelling for secret in secrets for spelling in (secret, repr(secret)[1:-1])}
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, "***")
    return text
