"""Which Redis a pool lives on. This module is light enough for any command to import."""

import hashlib
import os
import re
import tempfile
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from reberth.events.errors import BadInput, ReberthError
from reberth.events.redis.keys import Keys

DEFAULT_PREFIX = "reberth"
SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")
# Alerts that `status` adds to the log's: why no controller can lead.
HALTS = ("log-lost", "redis-full")
SYSTEM_DATA = Path("/var/lib/reberth")
MEMBER_URL = "redis.url"  # In the data directory of a member of a pool.
_LONGEST_SOCKET_PATH = 100


class Unavailable(ReberthError):
    """Redis did not do what was asked. After a timeout it may have done it all the same."""


class Server(Struct, frozen=True):
    url: str
    prefix: str = DEFAULT_PREFIX

    def __post_init__(self) -> None:
        scheme, separator, _ = self.url.partition("://")
        if not separator or scheme not in SCHEMES:
            starts = ", ".join(f"{each}://" for each in SCHEMES)
            raise BadInput("bad-url", f"a Redis URL starts with one of {starts}")
        # With a colon, one pool's keys could match another pool's patterns.
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", self.prefix):
            raise BadInput("bad-prefix", "a key prefix is 1 to 64 letters, digits and _ . -")

    def __repr__(self) -> str:
        return f"Server({self.shown!r}, {self.prefix!r})"

    @property
    def shown(self) -> str:
        """The URL without its credentials and options, either of which may hold a password."""
        scheme, _, rest = self.url.partition("://")
        place, _, options = rest.partition("?")
        if "@" in options:  # There is no telling on which side of it the password lies.
            return f"{scheme}://..."
        return f"{scheme}://{place.rpartition('@')[2]}"

    @property
    def is_on_members(self) -> bool:
        """It moves between the members of a pool, which `reberth node` keeps track of."""
        return "sentinel_file=" in self.url

    @property
    def keys(self) -> Keys:
        return Keys(self.prefix)

    @property
    def environment(self) -> dict[str, str]:
        """How a child process is told of the server: a command line would show the password."""
        return {"REBERTH_REDIS": self.url, "REBERTH_PREFIX": self.prefix}


def locate(url: str | None = None, prefix: str | None = None) -> Server:
    """What was asked for, or else the environment's server, or else the data directory's."""
    url = url or os.environ.get("REBERTH_REDIS") or _own_url(data_directory())
    prefix = prefix or os.environ.get("REBERTH_PREFIX") or DEFAULT_PREFIX
    return Server(url.strip(), prefix.strip())


def _own_url(data: Path) -> str:
    """That of the pool that this machine has joined, or else that of `reberth up`."""
    try:
        return (data / MEMBER_URL).read_text(errors="replace")
    except OSError:
        if os.path.exists(data / MEMBER_URL):
            raise
        return private_url(data)


def require_root_on_a_member() -> None:
    """For a command that has found no pool of this user's own."""
    if os.geteuid() != 0 and os.path.exists(SYSTEM_DATA / MEMBER_URL):
        raise BadInput("needs-root", "only root has this host's credentials for its pool; use sudo")


def data_directory() -> Path:
    if chosen := os.environ.get("REBERTH_DATA"):
        return Path(chosen)
    if os.geteuid() == 0:
        return SYSTEM_DATA
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "reberth"


def socket_path(data: Path) -> Path:
    """In the data directory, unless that makes a path too long for the kernel."""
    path = data.resolve() / "redis.sock"
    if len(bytes(path)) <= _LONGEST_SOCKET_PATH:
        return path
    digest = hashlib.sha256(bytes(path)).hexdigest()[:16]
    return Path(tempfile.gettempdir()) / f"reberth-{digest}" / "redis.sock"


def private_url(data: Path) -> str:
    return f"unix://{quote(str(socket_path(data)))}"
