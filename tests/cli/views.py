"""Published views with ordinary values, for tests to vary."""

from msgspec.structs import replace

from reberth.events.views import HostView, PlanView, ResourceView, Status, StepView

_HOST = HostView("up", False, "open", None, False, 65536, 16, 8192, 4, 1, {}, None, 1, (), "")
_RESOURCE = ResourceView(
    "running", "h1", None, {}, "started", True, None, "restart", "libvirt", 8192, 4, None
)


def host(**keys):
    return replace(_HOST, **keys)


def resource(**keys):
    return replace(_RESOURCE, **keys)


def plan(state, *steps, unplaced=()):
    return PlanView(7, "drain", "asked", state, 0.0, tuple(StepView(*s) for s in steps), unplaced)


def status(**keys):
    return replace(Status("armed", {}, {}, (), 1, 100.0, 0, (), {}, {}), **keys)
