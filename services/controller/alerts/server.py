"""Alerts about the Redis that the pool lives on."""

from reberth.events.alerts import ABOUT_MEMBERS, Alert
from reberth.events.support.text import size
from reberth.services.controller.context import Context
from reberth.services.controller.turn import ServerChecked


def checked(ctx: Context, found: ServerChecked) -> None:
    ctx.liveness.server_problems = found.problems
    ctx.alert(Alert.UNFIT_SERVER, "", "; ".join(found.problems) or None)
    filling = []
    if found.nearly_full:
        filling.append(
            f"Redis has used most of its {size(found.nearly_full / 2**20)}, and will soon "
            "refuse commands: raise maxmemory, or free what else it holds"
        )
    if found.unarchived:
        filling.append(f"the log grows because it cannot be archived: {found.unarchived}")
    ctx.alert(Alert.REDIS_FILLING, "", "; ".join(filling) or None)
    for code in ABOUT_MEMBERS if found.members is not None else ():
        ctx.set_alerts(code, {c.subject: c.message for c in found.members or () if c.code is code})
