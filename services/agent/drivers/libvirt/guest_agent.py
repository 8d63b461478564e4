"""Asks a guest's qemu-ga, and rules out every innocent reason for its silence."""

import json
import re
import time
from math import inf
from pathlib import Path

from reberth.events.health import HUNG_AFTER
from reberth.events.support import programs
from reberth.services.agent.drivers.libvirt.datastores import volume_path
from reberth.services.agent.drivers.libvirt.virsh import ENV, Entry, Virsh
from reberth.services.agent.drivers.sessions import file_of
from reberth.services.agent.tasks import Silence
from reberth.services.domains import disks
from reberth.services.domains.description import parse

# One of the few commands that qemu-ga answers while the filesystems are frozen.
_QUESTION = json.dumps({"execute": "guest-fsfreeze-status"})
_PATIENCE = 5
_RUNNING, _BY_MIGRATION = 1, 2
_REQUESTS = re.compile(r"^\s*block\.\d+\.(?:rd|wr|fl)\.reqs=(\d+)$", re.M)
_REFUSED = re.compile(r": (Permission denied|Invalid argument)$", re.M)
_NO_JOB = re.compile(r"^Job type:\s+(None|0)\s*$", re.M)


class GuestAgents:
    def __init__(self, virsh: Virsh, folder: Path) -> None:
        self._virsh, self._folder = virsh, folder
        self._silent_since: dict[str, float] = {}
        self._latest: dict[str, Silence | None] = {}

    def forget(self, domain: str) -> None:
        """It boots again, and may stand at a prompt for as long as it likes."""
        self._silent_since.pop(domain, None)
        self._latest.pop(domain, None)
        for note in ("heard", "frozen"):
            self._note(domain, note).unlink(missing_ok=True)

    def has_long_been_silent(self, domain: str) -> bool:
        """Then it is not going to obey its power button either."""
        return time.monotonic() - self._silent_since.get(domain, inf) >= HUNG_AFTER

    def silence(self, domain: str, entry: Entry, live_xml: str) -> Silence | None:
        """None: it answers, has never answered, or has a reason not to."""
        found = None
        if entry.state == _RUNNING and self._has_fallen_silent(domain, entry):
            found = self._unless_busy(entry, live_xml)
        if found is None or found != self._latest.get(domain):
            self._silent_since[domain] = time.monotonic() if found and not found.unread else inf
        self._latest[domain] = found
        return found

    def _note(self, domain: str, what: str) -> Path:
        """A file, so that it outlasts a restart of the agent."""
        return file_of(self._folder, domain, what)

    def _has_fallen_silent(self, domain: str, entry: Entry) -> bool:
        heard, frozen = self._note(domain, "heard"), self._note(domain, "frozen")
        ran = self._virsh.run(
            ["qemu-agent-command", entry.uuid, f"--timeout={_PATIENCE}", _QUESTION]
        )
        if ran.ok or "unable to execute QEMU agent command" in ran.err:
            _keep(heard, True)
            _keep(frozen, '"frozen"' in ran.out)
            return False
        if "Guest agent is not responding" not in ran.err:  # Such as: a freeze is under way.
            return False
        # What its last host heard is not known here, but only qemu-ga opens the channel.
        arrived_with_it = entry.reason == _BY_MIGRATION and "is not connected" not in ran.err
        return (heard.exists() or arrived_with_it) and not frozen.exists()

    def _unless_busy(self, entry: Entry, live_xml: str) -> Silence | None:
        """Any job counts: a backup, a migration, a dump, a snapshot or a block copy."""
        job = self._virsh.run(["domjobinfo", entry.uuid], timeout=_PATIENCE)
        if not (job.ok and _NO_JOB.search(job.out)) or not live_xml or "<mirror " in live_xml:
            return None
        # Only finished requests are counted, so a guest whose storage hangs looks idle too.
        paths, unread = _images(live_xml, self._virsh)
        if not all(map(_answers, paths)):
            return None
        stats = self._virsh.run(["domstats", "--block", "--nowait", entry.uuid], timeout=_PATIENCE)
        counts = _REQUESTS.findall(stats.out)
        diskless = "block.count=0" in stats.out
        counted = stats.ok and (counts or diskless)
        return Silence(sum(map(int, counts)), unread) if counted else None


def _keep(note: Path, wanted: bool) -> None:
    if wanted != note.exists():
        note.touch() if wanted else note.unlink(missing_ok=True)


def _images(xml: str, virsh: Virsh) -> tuple[set[str], frozenset[str]]:
    """The paths of its disks and their backing images, and `Silence.unread` for the rest."""
    paths, unread = set(), set()
    for disk in disks.writable(parse(xml)):
        for source in disk.iter("source"):
            name, volume = source.get("name", ""), source.get("volume")
            path = source.get("file") or source.get("dev") or ""
            if volume:
                path = volume_path(virsh, source.get("pool", ""), volume)
            if path.startswith("/"):
                paths.add(path)
            else:
                image = name if source.get("protocol") == "rbd" else path
                unread.add(image.partition("/")[0])
    return paths, frozenset(unread)


def _answers(path: str) -> bool:
    """A refusal, of root or of direct I/O, is an answer too."""
    read = ["dd", f"if={path}", "of=/dev/null", "bs=4096", "count=1", "iflag=direct"]
    ran = programs.run(read, timeout=_PATIENCE, env=ENV)
    return ran.ok or bool(_REFUSED.search(ran.err))
