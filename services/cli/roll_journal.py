"""How far a roll has come, kept on this machine so that it can be resumed."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from reberth.events.client import Client
from reberth.events.errors import BadInput, Refused
from reberth.events.redis.server import data_directory
from reberth.events.support.text import listing, unknown
from reberth.events.views import Status
from reberth.services.cli import member_hooks
from reberth.services.cli.display import output
from reberth.services.cli.options import confirm


class Journal(msgspec.Struct):
    path: str
    hosts: tuple[str, ...]
    homes: dict[str, str]  # Where everything ran before the first drain.
    done: list[str] = []
    stage: Literal["drain", "wait", "undrain"] = "drain"  # Of the first host not done.
    boot: int = 0  # Its boot before the command ran.

    @property
    def left(self) -> list[str]:
        return [host for host in self.hosts if host not in self.done]

    def save(self) -> None:
        draft = Path(self.path).with_suffix(".new")
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(self))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)

    def discard(self) -> None:
        Path(self.path).unlink()


@contextmanager
def opened(client: Client, hosts: tuple[str, ...], yes: bool) -> Iterator[Journal]:
    """The unfinished roll of this pool, or else a new one. `hosts` may be empty for all."""
    server = client.link.server
    own = member_hooks.own_host(client)  # A member's URL changes as the carriers do.
    pool = hashlib.sha256(f"{own or server.shown} {server.prefix}".encode()).hexdigest()[:12]
    path = data_directory() / f"roll-{pool}.json"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused("already-rolling", "another roll of this pool is running") from None
        yield _resumed(path, hosts, yes) or _begun(path, client.status(), hosts, own)


def _resumed(path: Path, hosts: tuple[str, ...], yes: bool) -> Journal | None:
    try:
        journal = msgspec.json.decode(path.read_bytes(), type=Journal)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise BadInput("bad-journal", f"{path}: {error}; remove it to begin anew") from None
    if hosts and hosts != journal.hosts:
        confirm(f"A roll of {listing(journal.hosts)} is unfinished. Forget it?", yes)
        return None
    journal.path = str(path)
    done = f", which is done with {listing(journal.done)}" if journal.done else ""
    output.warn(f"resuming an unfinished roll{done}; to begin anew, remove {path}")
    return journal


def _begun(path: Path, pool: Status, named: tuple[str, ...], last: str | None) -> Journal:
    for host in named:
        if host not in pool.hosts:
            raise unknown("host", host, pool.hosts)
    ready = [n for n, host in pool.hosts.items() if host.state == "up" and host.service == "open"]
    if unready := [host for host in named or pool.hosts if host not in ready]:
        if named or not ready:
            raise Refused("not-in-service", f"not up and open: {listing(unready)}")
        output.warn(f"left out, as not up and open: {listing(unready)}")
    if not ready:
        raise Refused("no-hosts", "the pool has no hosts")
    homes = {name: view.host for name, view in pool.resources.items() if view.host}
    return Journal(str(path), named or tuple(sorted(ready, key=lambda n: n == last)), homes)
