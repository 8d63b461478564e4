"""libvirt's events. Only they tell a guest's own shutdown from QEMU being told to end."""

import os
import re
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from reberth.services.agent.drivers.libvirt.virsh import ENV, Virsh
from reberth.services.agent.tasks import VANISHED, Finding

_EVENT = re.compile(r"event '([\w-]+)' for domain '(.*?)'(?:: (.*)|:?$)")
_DEATHS = {
    "Failed": "its QEMU process died",
    "Crashed": "the guest panicked",
    "Destroyed": "it was destroyed through libvirt",
    "Shutdown": "its QEMU process was told to end",
}
_PANICS = {
    "Panicked": "the guest panicked",
    "Crashloaded": "the guest panicked, and is saving a crash dump",
}
# What a watchdog's action leads to. After any other, the guest lives on or boots again.
_ENDS_IT, _DOES_NOTHING = ("poweroff", "shutdown"), ("none", "debug")
# Ends virsh when our end of its input closes, however we die.
_TETHER = 'exec 3<&0; (read -r _ <&3; kill 0) >/dev/null & exec "$@"'
_RETRY = 1.0


class Alarm(NamedTuple):
    """A guest's own watchdog has fired, or it has panicked."""

    message: str
    lasts: bool = False  # Nothing is going to end it. Any other is reported once.
    fatal: bool = False  # The shutdown that follows is not the guest's wish.
    reported: bool = False


class EventListener:
    def __init__(
        self, virsh: Virsh, changed: Callable[[], None], booted: Callable[[str], None]
    ) -> None:
        self._virsh, self._changed, self._booted = virsh, changed, booted
        self._alarms: dict[str, Alarm] = {}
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

    def alarm(self, domain: str) -> Alarm | None:
        alarm = self._alarms.get(domain)
        return alarm if alarm and (alarm.lasts or not alarm.reported) else None

    def reported(self, domain: str, message: str) -> None:
        with self._news:
            if (alarm := self._alarms.get(domain)) and alarm.message == message:
                self._alarms[domain] = alarm._replace(reported=True)

    def hear(self, line: str) -> None:
        if not (event := _EVENT.match(line)):
            return
        kind, domain, detail = event[1], event[2], event[3] or ""
        what, _, why = detail.partition(" ")
        if kind not in ("lifecycle", "watchdog", "reboot"):
            return
        if kind == "reboot" or what in ("Started", "Stopped"):
            self._booted(domain)
        with self._news:
            if kind == "watchdog":
                message = f"its own watchdog fired, with the action {what}"
                self._alarms[domain] = Alarm(message, what in _DOES_NOTHING, what in _ENDS_IT)
            elif kind == "reboot":
                if alarm := self._alarms.get(domain):
                    self._alarms[domain] = alarm._replace(lasts=False, fatal=False)
            elif what == "Crashed":
                self._alarms[domain] = Alarm(_PANICS.get(why, _PANICS["Panicked"]))
            elif what in ("Started", "Resumed"):
                self.reset(domain)
                if what == "Started":
                    self._alarms.pop(domain, None)
            elif what == "Stopped":
                omen, alarm = self._omens.pop(domain, ""), self._alarms.pop(domain, None)
                self._endings[domain] = _ending(why, omen, alarm)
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
                self._alarms.clear()
            self._closed.wait(_RETRY)


def _ending(why: str, omen: str, alarm: Alarm | None) -> Finding:
    if why == "Migrated":
        return Finding("stopped", cause="migrated")
    if omen == "Suspended":  # It died in switchover, so the destination may have it.
        return VANISHED
    if alarm and (alarm.fatal or not alarm.reported):
        return Finding("stopped", message=alarm.message, cause="crashed")
    if omen == "Shutdown" and why == "Shutdown":
        return Finding("stopped", cause="guest-shutdown")
    if why in _DEATHS:
        return Finding("stopped", message=_DEATHS[why], cause="crashed")
    return VANISHED
