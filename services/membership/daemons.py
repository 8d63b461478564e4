"""The agent, controller, workers and API of one member, each with credentials of its own."""

from collections.abc import Sequence
from typing import NamedTuple

from reberth.services.membership.files import MemberFiles
from reberth.services.membership.registry import Census
from reberth.services.membership.roster import Role, Roster
from reberth.services.supervisor.children import Child, reberth
from reberth.workers.secrets import SHARED


class _Wanted(NamedTuple):
    argv: list[str]
    certificate: bytes = b""  # If it reads one as it starts.


def yields_the_lead(census: Census, name: str) -> bool:
    """A drained host runs no controller for as long as another host does."""
    others = (report for other, report in census.heard().items() if other != name)
    return name in census.aside and any(each.controller and not each.aside for each in others)


class Daemons:
    def __init__(self, files: MemberFiles, agent_flags: Sequence[str]) -> None:
        self._files, self._agent_flags = files, agent_flags
        self._running: dict[Role, tuple[_Wanted, Child]] = {}

    @property
    def has_controller(self) -> bool:
        running = self._running.get("controller")
        return running is not None and running[1].running

    def stop(self) -> None:
        for role in sorted(self._running):  # The agent first, while somebody hears its goodbye.
            self._running.pop(role)[1].stop()

    def tend(self, roster: Roster, *, agent: bool, controller: bool) -> None:
        wanted = self._wanted(roster, agent, controller)
        for role, (started_as, child) in list(self._running.items()):
            if wanted.get(role) != started_as:
                child.stop()
                del self._running[role]
        for role in wanted.keys() - self._running.keys():
            self._running[role] = wanted[role], self._start(role, wanted[role].argv, roster)

    def _wanted(self, roster: Roster, agent: bool, controller: bool) -> dict[Role, _Wanted]:
        files, own = self._files, self._files.identity.member
        wanted: dict[Role, _Wanted] = {}
        if agent and not own.witness:
            named = [f"--host={own.name}", f"--state-dir={files.agent}"]
            wanted["agent"] = _Wanted(["agent", *named, *self._agent_flags])
        if roster.runs_controller(own.name):
            tls = [f"--tls-cert={files.certificate}", f"--tls-key={files.key}"]
            serve = ["serve", f"--listen={own.api}", *tls]
            wanted["api"] = _Wanted(serve, files.certificate.read_bytes())
            if files.secrets.exists():  # Without them it would take fence jobs and fail them.
                wanted["worker"] = _Wanted(["worker", f"--host={own.name}"])
            if controller:
                wanted["controller"] = _Wanted(["controller", f"--archive={files.archive}"])
        return wanted

    def _start(self, role: Role, argv: list[str], roster: Roster) -> Child:
        files = self._files
        env = files.server(role, roster).environment
        if role == "agent":
            return Child(role, reberth(*argv), env)
        files.folder(files.archive)
        env |= {SHARED: str(files.secrets)} if role == "worker" else {}
        return Child(role, reberth(*argv), env, account=files.identity.account)
