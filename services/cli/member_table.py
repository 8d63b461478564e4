"""`reberth members`."""

from msgspec import Struct

from reberth.events.support.text import timestamp
from reberth.services.cli.display import output
from reberth.services.membership import health
from reberth.services.membership.registry import Census, RedisState


class MemberView(Struct, frozen=True):
    address: str
    role: str  # carrier, witness or host.
    heard: bool
    redis: RedisState | None
    controller: bool
    certificate_expires: str | None


def show(census: Census, json: bool) -> None:
    views = {name: _view(census, name) for name in census.roster.members}
    conditions = health.conditions(census)
    if json:
        output.document({"members": views, "alerts": [each._asdict() for each in conditions]})
        return
    rows: list[list[output.Cell]] = [
        [
            name,
            view.address,
            view.role,
            ("running", "good") if view.heard else ("silent", "bad"),
            view.redis or "",
            "running" if view.controller else "",
            (view.certificate_expires or "")[:10],
        ]
        for name, view in views.items()
    ]
    output.table(("member", "address", "role", "node", "redis", "controller", "certified to"), rows)
    for condition in conditions:
        output.show(["", *output.labelled(condition.code, "bad", condition.message)])


def _view(census: Census, name: str) -> MemberView:
    member, last, live = (
        census.roster.members[name],
        census.reports.get(name),
        census.heard().get(name),
    )
    role = "witness" if member.witness else "carrier" if name in census.roster.carriers else "host"
    return MemberView(
        address=member.address,
        role=role,
        heard=live is not None,
        redis=live.redis if live else None,
        controller=live is not None and live.controller,
        certificate_expires=timestamp(last.certificate_expires) if last else None,
    )
