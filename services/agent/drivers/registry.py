"""Hands each task to its driver, and makes sure that it gets an answer."""

from pathlib import Path
from typing import get_args

import structlog

from reberth.events.drivers import Driver as DriverName
from reberth.events.errors import BadInput
from reberth.events.support import programs
from reberth.events.support.text import unknown
from reberth.services.agent.drivers.base import (
    Allow,
    Driver,
    Notice,
    Progress,
    Unreachable,
    environment,
)
from reberth.services.agent.drivers.libvirt.driver import Libvirt
from reberth.services.agent.drivers.ocf import Ocf
from reberth.services.agent.drivers.process import Processes
from reberth.services.agent.drivers.tracked_commands import TrackedCommands
from reberth.services.agent.options import AgentOptions
from reberth.services.agent.tasks import (
    Chore,
    DriverListing,
    Finding,
    Inspect,
    InspectionResult,
    ListProcesses,
    Look,
    Outcome,
    ProcessListing,
    Work,
    unreachable,
)

DriverTask = Work | Look | ListProcesses | Inspect | Chore

log = structlog.get_logger()


def check_drivers(names: tuple[str, ...]) -> None:
    if not names:
        raise BadInput("no-drivers", "--drivers needs at least one of libvirt, ocf and process")
    for name in names:
        if name not in get_args(DriverName):
            raise unknown("driver", name, get_args(DriverName))


class DriverRegistry:
    def __init__(
        self, options: AgentOptions, folder: Path, notice: Notice, progress: Progress, allow: Allow
    ) -> None:
        self._host = options.host
        self._drivers: dict[str, Driver] = {}
        if "libvirt" in options.drivers:
            self._drivers["libvirt"] = self._libvirt = Libvirt(
                options, TrackedCommands(folder), notice, progress
            )
        if "ocf" in options.drivers:
            self._drivers["ocf"] = Ocf(options.host, TrackedCommands(folder), allow)
        if "process" in options.drivers:
            self._drivers["process"] = Processes(options.host, folder, notice)

    def close(self) -> None:
        for driver in self._drivers.values():
            driver.close()

    def perform(self, task: DriverTask) -> Outcome:
        try:
            return self._attempt(task)
        except (Unreachable, OSError) as error:
            why = str(error)
        except Exception as error:  # A task with no answer would hold its resource for ever.
            log.exception("a driver crashed")
            why = f"the driver crashed with {type(error).__name__}; see the agent's log"
        match task:
            case Work():
                return unreachable(why)
            case Look():
                return DriverListing(blind=why)
            case ListProcesses():
                return ProcessListing()
            case Inspect():
                return InspectionResult(error=why)
        log.warning(f"{type(task).__name__} failed", why=why)
        return None

    def _attempt(self, task: DriverTask) -> Outcome:
        match task:
            case Work():
                found = self._drivers[task.spec.driver].work(task)
                if (
                    task.op == "monitor"
                    and found.state == "running"
                    and not found.paused
                    and task.spec.health
                ):
                    return self._ask_health(task) or found
                return found
            case Look():
                return self._drivers[task.driver].look(task)
            case ListProcesses():
                return self._libvirt.list_processes()
            case Inspect():
                return self._libvirt.inspect(task.question)
        self._libvirt.carry_out(task)
        return None

    def _ask_health(self, work: Work) -> Finding | None:
        env = environment(self._host, work.resource)
        ran = programs.run(work.spec.health, timeout=work.spec.timeout("monitor"), env=env)
        if ran.ok:
            return None
        return Finding(
            "failed", message=f"its health command failed: {ran.complaint}", unhealthy=True
        )
