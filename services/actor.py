"""Who is at the keyboard, for the log."""

import getpass
import os
import socket
from functools import cache

from msgspec.structs import replace

from reberth.events.commands import Command


def signed(command: Command) -> Command:
    return command if command.actor else replace(command, actor=_actor())


@cache
def _actor() -> str:
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"
