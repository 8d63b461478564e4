"""Moving history between a server and files. Nothing is dropped or put in place unverified."""

import os
import time
from collections.abc import Iterator
from itertools import chain as joined
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from msgspec.structs import replace

from reberth.events import chain, facts
from reberth.events.chain import Snapshot
from reberth.events.errors import BadInput, Refused
from reberth.events.support.files import sync_directory
from reberth.events.support.text import printable
from reberth.services.audit.log_times import LogTimes
from reberth.services.audit.moments import Moment
from reberth.services.audit.sources import Files, Source, Stored, lines
from reberth.services.audit.verify import Audit, Report
from reberth.services.projector import snapshot

if TYPE_CHECKING:
    from reberth.events.redis.log import Log


def export(history: Source, out: BinaryIO) -> None:
    for part in history.read():
        out.write(lines(part))
    out.flush()


def archivable(log: "Log", until: Moment) -> range:
    """The positions up to the moment. The newest event always stays, as the log's anchor."""
    last = min(LogTimes(log).position_at(until), log.head().position - 1)
    return range(log.base().position + 1, last + 1)


def archive(log: "Log", until: int, path: Path) -> Report:
    """Entries leave Redis only once the file is on disk and has been read back sound."""
    report, base = write_out(log, until, path)
    log.archive(base)
    return report


def write_out(log: "Log", until: int, path: Path) -> tuple[Report, Snapshot]:
    try:
        file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    except OSError as error:
        raise BadInput(
            "unwritable-file", printable(f"cannot create {path}: {error.strerror}")
        ) from None
    try:
        with file:
            export(Stored(log, until), file)
            os.fsync(file.fileno())
        sync_directory(path.parent)
        return read_back(path)
    except BaseException:
        path.unlink()
        raise


def read_back(path: Path) -> tuple[Report, Snapshot]:
    """Verify an archive, and give the state that it ends in."""
    audit = Audit(Files([path.absolute()]))
    report = audit.run()
    _require_whole(audit, "nothing was archived")
    return report, Snapshot(audit.head, snapshot.encode(audit.state))


def restore(
    log: "Log", history: Source, actor: str, known_head: str | None = None, reason: str = ""
) -> Report:
    """The last entry marks the log as restored, which keeps the pool from acting on it."""
    audit = Audit(history, known_head)
    pages = _sealed(audit, actor, reason)
    first = next(pages)  # By now any snapshot that the history starts with has been read.
    log.restore(joined([first], pages), audit.base)
    return audit.report()


def rehearse(history: Source, known_head: str | None = None) -> Report:
    audit = Audit(history, known_head)
    for _ in _sealed(audit, "", ""):
        pass
    return audit.report()


def _sealed(audit: Audit, actor: str, reason: str) -> Iterator[list[bytes]]:
    yield from audit.pages()
    _require_whole(audit, "nothing was restored")
    if not audit.head.position:
        raise BadInput("empty-log", "the file holds no events; nothing was restored")
    marks: list[facts.Event] = [facts.PoolRestored()]
    if reason:
        marks.insert(0, facts.CommandAccepted(id="restore", command="restore", reason=reason))
    at = max(round(time.time(), 3), audit.state.at)
    stamped = [
        replace(mark, v=facts.FORMAT_VERSION, position=position, at=at, actor=actor)
        for position, mark in enumerate(marks, audit.head.position + 1)
    ]
    yield chain.seal_all(audit.head, stamped)[0]


def _require_whole(audit: Audit, consequence: str) -> None:
    """An unsafe step that really happened is history like any other."""
    for fault in audit.faults:
        if fault.code != "unsafe":
            raise Refused("broken-chain", f"{fault.message}; {consequence}")
