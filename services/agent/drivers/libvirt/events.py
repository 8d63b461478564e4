"""libvirt's events. Only they tell a guest's own shutdown from QEMU being told to end."""

import os
import re
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress

from reberth.services.agent.drivers.libvirt.virsh import ENV, Virsh
from reberth.services.agent.tasks import VANISHED, Finding

_EVENT = re.compile(r"event '([\w-]+)' for domain '(.*?)'(?:: (.*)|:?$)")
_DEATHS = {
    "Failed": "its QEMU process died",
    "Crashed": "the guest panicked",
    "Destroyed": "it was destroyed through libvirt",
    "Shutdown": "its QEMU process was told to end",
}
# Ends virsh when our end of its input closes, however we die.
_TETHER = 'exec 3<&0; (read -r _ <&3; kill 0) >/dev/null & exec "$@"'
_RETRY = 1.0


class EventListener:
    def __init__(self, virsh: Virsh, changed: Callable[[], None]) -> None:
        self._virsh, self._changed = virsh, changed
        self._news = threading.Condition()
        self._omens: dict[str, str] = {}
        self._endings: dict[str, Finding] = {}
        self._closed = threading.Event()
        self._child: subprocess.Popen[str] | None = None
        threading.Thread(target=self._listen, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if self._child and self._child.stdin:
            self._child.stdin.close()

    def ending(self, domain: str, patience: float) -> Finding | None:
        """Why the domain ended. The event may be a little behind the listing."""
        with self._news:
            self._news.wait_for(lambda: domain in self._endings, patience)
            return self._endings.get(domain)

    def reset(self, domain: str) -> None:
        with self._news:
            self._omens.pop(domain, None)
            self._endings.pop(domain, None)

    def hear(self, line: str) -> None:
        if not (event := _EVENT.match(line)):
            return
        kind, domain, detail = event[1], event[2], event[3] or ""
        what, _, why = detail.partition(" ")
        if kind != "lifecycle":
            return
        with self._news:
            if what in ("Started", "Resumed"):
                self.reset(domain)
            elif what == "Stopped":
                self._endings[domain] = _ending(why, self._omens.pop(domain, ""))
            elif detail in ("Suspended Migrated", "Shutdown Finished after guest request"):
                self._omens[domain] = what
            self._news.notify_all()
        self._changed()

    def _listen(self) -> None:
        argv = [
            "/bin/sh",
            "-c",
            _TETHER,
            "reberth",
            *self._virsh.argv(["event", "--all", "--loop"]),
        ]
        while not self._closed.is_set():
            with (
                suppress(OSError),
                subprocess.Popen(
                    argv,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | ENV,
                    text=True,
                    errors="replace",
                    start_new_session=True,
                ) as self._child,
            ):
                if self._closed.is_set():
                    return
                for line in self._child.stdout or ():
                    self.hear(line)
            with self._news:  # A domain may come and go while we do not listen.
                self._omens.clear()
                self._endings.clear()
            self._closed.wait(_RETRY)


def _ending(why: str, omen: str) -> Finding:
    if why == "Migrated":
        return Finding("stopped", cause="migrated")
    if omen == "Suspended":  # It died in switchover, so the destination may have it.
        return VANISHED
    if omen == "Shutdown" and why == "Shutdown":
        return Finding("stopped", cause="guest-shutdown")
    if why in _DEATHS:
        return Finding("stopped", message=_DEATHS[why], cause="crashed")
    return VANISHED
