"""Alerts about the Redis that the pool lives on."""

from reberth.events.alerts import Alert
from reberth.services.controller.context import Context
from reberth.services.controller.turn import ServerChecked


def checked(ctx: Context, found: ServerChecked) -> None:
    ctx.liveness.server_problems = found.problems
    ctx.alert(Alert.UNFIT_SERVER, "", "; ".join(found.problems) or None)
