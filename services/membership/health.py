"""What is wrong with the members, and what a failure would cost. Nothing here acts."""

from collections.abc import Iterator

from reberth.events.alerts import Alert, Condition
from reberth.events.support.text import listing, timestamp
from reberth.services.membership.registry import Census, Duty
from reberth.services.membership.roster import CARRIERS, Roster

_DOWN_AFTER = 20.0
_EXPIRING = 60 * 86400  # It is renewed long before, unless its node does not run.
_ALERTS: dict[Duty, Alert] = {
    "redis": Alert.CARRIER_DOWN,
    "certificate": Alert.CERTIFICATE,
    "backup": Alert.BACKUP_FAILED,
}


def conditions(census: Census) -> tuple[Condition, ...]:
    found: dict[tuple[Alert, str], list[str]] = {}
    for code, subject, message in _conditions(census):
        found.setdefault((code, subject), []).append(message)
    return tuple(Condition(*key, "; ".join(messages)) for key, messages in found.items())


def _conditions(census: Census) -> Iterator[Condition]:
    roster, heard = census.roster, census.heard(_DOWN_AFTER)
    if cost := cost_of_a_failure(roster):
        yield Condition(Alert.NO_REDUNDANCY, "", cost)
    for name in roster.carriers:
        if name in census.reports and name not in heard:
            risk = "; one more failure would stop all failover" if name in roster.servers else ""
            remedy = f"If it is gone for good, run `reberth leave --host {name}`"
            yield Condition(Alert.CARRIER_DOWN, name, f"{name}'s node is silent{risk}. {remedy}")
    for name, report in census.reports.items():
        for duty, why in report.troubles.items() if name in heard else ():
            what = {"certificate": "cannot renew its certificate", "backup": "cannot take a backup"}
            message = f"{name} {what.get(duty, 'has trouble')}: {why}"
            yield Condition(_ALERTS.get(duty, Alert.MEMBER_TROUBLE), name, message)
        if report.certificate_expires < census.now + _EXPIRING:
            message = f"{name}'s certificate lasts to {timestamp(report.certificate_expires)}"
            yield Condition(Alert.CERTIFICATE, name, f"{message}, and only its node can renew it")


def cost_of_a_failure(roster: Roster) -> str | None:
    """None if the pool outlives any one machine."""
    if len(roster.servers) >= CARRIERS:
        return None
    server = roster.servers[0]
    others = [name for name in roster.carriers if name != server]
    stays_down = f"if {server} fails, nothing fails over, and its guests stay down until it is back"
    if not others:
        return (
            f"{server} carries the pool alone: {stays_down}. Add two members with `reberth invite`"
        )
    remedy = "Add a third member, or any small machine with `reberth invite --witness`"
    if len(roster.members) >= CARRIERS:
        remedy = "That ends once `reberth node` runs on three members"
    harmless = f"The pool outlives {listing(others)}"
    return f"only {server} runs Redis: {stays_down}. {harmless}. {remedy}"


def has_formed(census: Census, name: str) -> bool:
    """This member is heard, and the pool is as redundant as those that are heard can make it."""
    heard = census.heard()
    return name in heard and (len(heard) < CARRIERS or len(census.in_step) == CARRIERS)


def missing_without(census: Census, name: str) -> list[str] | None:
    """None if Redis outlives that member now. Otherwise the servers that it would need."""
    servers = census.roster.servers
    if name not in servers or 2 * len(census.in_step - {name}) > len(servers):
        return None
    return [each for each in servers if each != name and each not in census.in_step]
