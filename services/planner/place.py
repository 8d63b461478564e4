"""Plan the start of resources that have no host, as after a host's failure."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from reberth.events.steps import Proposal
from reberth.events.support.text import unknown
from reberth.services.planner.effort import Effort
from reberth.services.planner.layout import Layout
from reberth.services.planner.preemption import recover
from reberth.services.planner.search.task import Task
from reberth.services.planner.situation import HostCondition, PlannerInput


def place(
    situation: PlannerInput,
    resources: Sequence[str],
    effort: Effort,
    prefer: Mapping[str, str] = {},
    recovering: Collection[str] = (),
) -> Proposal:
    """`prefer` is where each last ran or should first start. Rules and the reserve outrank it.

    Preemptible resources may be stopped for those that are `recovering`.
    """
    layout = Layout(situation)
    goals = {name: layout.model.everywhere for name in sorted(resources) if name not in layout.host}
    make_room = situation.spec.settings.make_room
    task = Task(layout, goals, make_room=make_room, prefer=prefer, persistent=bool(recovering))
    return recover(task, recovering if layout.model.preemptible else (), effort)


def plan_failure(situation: PlannerInput, hosts: Collection[str], effort: Effort) -> Proposal:
    """The recovery that would follow if these hosts failed at once."""
    failed = known_hosts(situation, hosts)
    homes = {name: at for name, at in situation.homes.items() if at not in failed}
    lost = situation.homes.keys() - homes.keys()
    lost.update(n for n, to in situation.arrivals.items() if to in failed and n not in homes)
    after = replace(
        situation,
        hosts=situation.hosts | dict.fromkeys(failed, HostCondition(up=False)),
        homes=homes,
        arrivals={
            n: to for n, to in situation.arrivals.items() if to not in failed and n not in lost
        },
    )
    resources = situation.spec.resources
    wanted = [
        n for n in lost - situation.unprotected if n in resources and resources[n].ha != "none"
    ]
    return place(after, wanted, effort, recovering=frozenset(wanted))


def known_hosts(situation: PlannerInput, hosts: Collection[str]) -> frozenset[str]:
    for host in sorted(hosts):
        if host not in situation.spec.hosts:
            raise unknown("host", host, situation.spec.hosts)
    return frozenset(hosts)
