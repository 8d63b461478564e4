"""Exports of the log, which every carrier that is a host takes for itself."""

import gzip
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

import structlog

from reberth.events.chain import Head
from reberth.events.redis import lost_log
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.log import PAGE, Log
from reberth.events.support.files import sync_directory
from reberth.services.audit import sources, transfer

_SOONEST, _LATEST = 60.0, 3600.0
_SHARE = 100  # Backups take a hundredth of the time, within those bounds.
_NEWEST, _DAYS = 12, 14
_NAME = re.compile(r"\d{10}-\d{8}T\d{6}Z\.jsonl\.gz")

log = structlog.get_logger()


def listed(folder: Path) -> list[Path]:
    """Oldest first. They are numbered, since a clock may have been wrong."""
    return sorted(path for path in folder.glob("*.gz") if _NAME.fullmatch(path.name))


def surplus(names: Sequence[str]) -> list[str]:
    """All but the newest few, and the last of each of the latest days."""
    last_of_day = {name.partition("-")[2][:8]: name for name in names}
    kept = {*names[-_NEWEST:], *sorted(last_of_day.values())[-_DAYS:]}
    return [name for name in names if name not in kept]


class Backups:
    def __init__(self, link: RedisConnection, folder: Path, host: str) -> None:
        self._link, self._folder, self._host = link, folder, host
        self._saved: Head | None = None
        self._due = 0.0

    def tend(self) -> None:
        stored = Log(self._link)
        if (head := stored.head()) == self._saved:
            return
        if head.position <= PAGE and (blank := stored.blank_head()):
            if listed(self._folder):  # After a power cut, nobody else may remember the pool.
                lost_log.find(self._link, blank, f"{self._host} has a backup for `reberth rebuild`")
        elif (began := time.monotonic()) >= self._due:
            self._take(stored, head)
            pause = min(max(_SHARE * (time.monotonic() - began), _SOONEST), _LATEST)
            self._saved, self._due = head, began + pause

    def _take(self, stored: Log, head: Head) -> None:
        """It counts only once it has been read back as `restore` would."""
        folder = self._folder
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        draft = folder / ".draft"
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                with gzip.GzipFile("", "wb", 3, file) as packed:
                    packed.writelines(
                        map(sources.lines, sources.Stored(stored, head.position).read())
                    )
                file.flush()
                os.fsync(file.fileno())
            transfer.rehearse(sources.Files([draft]))
            number = max((int(path.name[:10]) for path in listed(folder)), default=0) + 1
            when = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
            draft.replace(folder / f"{number:010}-{when}.jsonl.gz")
        finally:
            draft.unlink(missing_ok=True)
        sync_directory(folder)
        for name in surplus([path.name for path in listed(folder)]):
            (folder / name).unlink()
        log.debug("backed up the log", position=head.position)
