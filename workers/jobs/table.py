"""The function for each kind of job. Any job may be lost, late, or run twice at once."""

from collections.abc import Callable

from reberth.events.jobs import Job, JobKind
from reberth.workers.jobs import fencing, notifications, orders, probes, readings
from reberth.workers.jobs.requests import Work

JOBS: dict[JobKind, Callable[..., Work[None]]] = {
    "advance": orders.advance,
    "fence": fencing.fence,
    "read-power": readings.read_power,
    "ask-libvirt": probes.ask_libvirt,
    "check-fence": readings.check_fence,
    "power-on": fencing.power_on,
    "notify": notifications.notify,
}


def begin(job: Job) -> Work[None]:
    """The parts of a job's id are its arguments. No host's name has a slash."""
    return JOBS[job.kind](*job.id.split("/", 1))
