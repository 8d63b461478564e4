"""Keep the log in Redis short, by moving its older part to files in one directory."""

import re
from pathlib import Path

from reberth.events import chain
from reberth.events.errors import ReberthError
from reberth.events.redis.log import Log
from reberth.events.support.files import sync_directory
from reberth.events.support.text import printable
from reberth.services.audit import transfer

_KEPT = 4  # One event in so many stays: the newest.


def archive_oldest(log: Log, directory: Path) -> Path | None:
    """Names sort oldest first. The hash in each keeps one history from replacing another's file."""
    first, head = log.base().position + 1, log.head().position
    until = head - max(1, (head - first) // _KEPT)
    if until < first:
        return None
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        sync_directory(directory.parent)
        # A run that was cut short left its file. A second one for those events would overlap it.
        for path in sorted(directory.glob(f"{first:012}-*.jsonl")):
            named = re.fullmatch(r"\d+-(\d+)-\w+\.jsonl", path.name)
            if named and int(named[1]) < head and path.name == _name(log, first, int(named[1])):
                log.archive(transfer.read_back(path)[1])
                return path
        path, draft = directory / _name(log, first, until), directory / ".draft"
        draft.unlink(missing_ok=True)
        _, base = transfer.write_out(log, until, draft)
        draft.replace(path)
        sync_directory(directory)
    except OSError as error:
        message = f"cannot write to {directory}: {error.strerror}"
        raise ReberthError("unwritable-file", printable(message)) from None
    log.archive(base)
    return path


def _name(log: Log, first: int, last: int) -> str:
    digest = "".join(chain.hash_of(entry)[:12] for entry in log.entries(last - 1, 1))
    return f"{first:012}-{last:012}-{digest}.jsonl"
