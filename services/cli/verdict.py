"""Decide whether a command's work succeeded, and choose the exit code."""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from reberth.events import commands
from reberth.events.commands import Command
from reberth.events.errors import ReberthError, Refused
from reberth.events.facts import DrillEnded
from reberth.events.support.text import listing
from reberth.events.views import HostView, PlanView, ResourceView
from reberth.services.cli.display import output, tables

MOST_LISTED = 20

# These ask for a result. The others change a declaration, which stands whatever follows from it.
_ABOUT_A_RESOURCE = commands.Start | commands.Stop | commands.Restart | commands.Migrate
_ABOUT_A_PLAN = _ABOUT_A_RESOURCE | commands.Drain | commands.Undrain | commands.Rebalance


@dataclass
class Standing:
    """The parts of the pool that a command concerns."""

    plan: PlanView | None = None
    resources: dict[str, ResourceView] = field(default_factory=dict)
    hosts: dict[str, HostView] = field(default_factory=dict)
    drill: DrillEnded | None = None
    still_armed: list[str] = field(default_factory=list)
    since: int = 0  # A failure before this position of the log is no news of this command.

    def awaited(self) -> list[str]:
        if self.plan and self.plan.kind == "shutdown" and self.plan.state != "open":
            return []  # What has not stopped by now is reported, not waited for.
        plan = [f"plan {self.plan.id}"] if self.plan and self.plan.state == "open" else []
        fences = [f"the fencing of {name}" for name, host in self.hosts.items() if host.fencing]
        busy = [f"{name} ({v.state})" for name, v in self.resources.items() if not v.settled]
        return plan + fences + busy + [f"the watchdog of {name}" for name in self.still_armed]

    def failed_anew(self, view: ResourceView) -> bool:
        return bool(view.failures) and view.last_failure >= self.since

    def lines(self) -> list[str]:
        said = [(f"{name} is {host.state}", "") for name, host in self.hosts.items()]
        if self.drill and self.drill.passed:
            said = [(f"the drill passed: {self.drill.message}", "good")]
        few = len(self.resources) <= MOST_LISTED
        listed = [name for name, view in self.resources.items() if few or _amiss(view)]
        for name in listed[:MOST_LISTED]:
            view = self.resources[name]
            if view.state == "running" and view.failures and not self.failed_anew(view):
                view = replace(view, reason=None)
            said.append((tables.standing(name, view), "warn" if _amiss(view) else "good"))
        if not few:
            said.append((tables.tally("resource", (v.state for v in self.resources.values())), ""))
        if self.plan and (self.plan.kind, self.plan.state) == ("shutdown", "done"):
            said.append(("the site is shut down, and its hosts may be powered off", "good"))
        elif self.plan and self.plan.state == "done" and not self.resources:
            said.append((f"plan {self.plan.id} is done", "good"))
        lines = [line for text, style in said for line in output.wrapped(text, style)]
        return lines + tables.unplaced(self.plan.unplaced if self.plan else ())

    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = {"resources": self.resources, "hosts": self.hosts}
        if self.plan:
            done = [view.step for view in self.plan.steps if view.state == "done"]
            document |= {"state": self.plan.state, "steps": done, "unplaced": self.plan.unplaced}
        return document


def judge(command: Command, standing: Standing) -> ReberthError | None:
    if isinstance(command, commands.Fence):
        return _of_fence(command, standing)
    if isinstance(command, commands.Shutdown | commands.Startup):
        return _of_site(standing)
    of_resource = of_plan = None
    if isinstance(command, _ABOUT_A_RESOURCE):
        of_resource = _of_resources(command, standing)
    if isinstance(command, _ABOUT_A_PLAN) and standing.plan:
        of_plan = _of_plan(standing.plan)
    # A start that failed on one host and succeeded on the next has done what was asked.
    if isinstance(command, commands.Start | commands.Stop | commands.Restart):
        return of_resource
    return of_plan or of_resource


def _amiss(view: ResourceView) -> bool:
    return view.state != {"started": "running", "stopped": "stopped"}.get(view.wanted, view.state)


def _of_resources(command: _ABOUT_A_RESOURCE, standing: Standing) -> ReberthError | None:
    """Of several, a failure counts before a lack of room."""
    named = (command.resource,) if isinstance(command, commands.Migrate) else command.named
    judged = (_of_resource(command, name, standing) for name in named or standing.resources)
    if not (errors := sorted(filter(None, judged), key=lambda error: error.exit_code)):
        return None
    message = "\n".join(error.message for error in errors[:MOST_LISTED])
    return type(errors[0])(errors[0].code, message)


def _of_resource(command: _ABOUT_A_RESOURCE, name: str, standing: Standing) -> ReberthError | None:
    if (view := standing.resources.get(name)) is None:
        return ReberthError("removed", f"{name} was removed or renamed meanwhile")
    because = f": {view.reason}" if view.reason else ""
    if view.state != ("stopped" if isinstance(command, commands.Stop) else "running"):
        kind = (
            Refused if view.state == "pending" and not standing.failed_anew(view) else ReberthError
        )
        return kind(view.state, f"{name} is {view.state}{because}")
    if isinstance(command, commands.Migrate) and command.host not in (None, view.host):
        message = f"{name} runs on {view.host}, not on {command.host}{because}"
        return ReberthError("not-moved", message)
    return None


def _of_plan(plan: PlanView) -> ReberthError | None:
    if plan.state == "done":
        return None
    if plan.state == "cancelled":
        return ReberthError("cancelled", f"plan {plan.id} was cancelled")
    latest = {view.step.resource: view for view in plan.steps}
    failed = [view for view in plan.steps if view.state == "failed"]
    if failed := [view for view in failed if latest[view.step.resource].state != "done"]:
        last = failed[-1]
        return ReberthError("step-failed", f"could not {tables.step(last.step)}: {last.reason}")
    left = [one.resource for one in plan.unplaced]
    left = left or [name for name, view in latest.items() if view.state != "done"]
    code = plan.unplaced[0].code if plan.unplaced else "incomplete"
    return Refused(code, f"plan {plan.id} is incomplete: {listing(left)} did not move")


def _of_site(standing: Standing) -> ReberthError | None:
    plan = standing.plan
    if plan and plan.state == "cancelled":
        return _of_plan(plan)
    if plan and plan.unplaced:
        left = listing(one.resource for one in plan.unplaced)
        return Refused("not-stopped", f"{left} may still be running")
    resources = standing.resources.items()
    if down := [name for name, view in resources if view.wanted == "started" and _amiss(view)]:
        return Refused("not-started", f"{listing(down)} did not start")
    return None


def _of_fence(command: commands.Fence, standing: Standing) -> ReberthError | None:
    host = standing.hosts.get(command.host)
    if command.drill:
        if standing.drill and standing.drill.passed:
            return None
        why = standing.drill.message if standing.drill else "it was called off"
        return ReberthError("drill-failed", f"the drill of {command.host} failed: {why}")
    if host is None or host.state == "fenced":
        return None
    because = f": {host.reason}" if host.reason else ""
    return ReberthError("fence-failed", f"{command.host} is not proven off{because}")
