"""Declaring, renaming and removing resources while the hosts have their own idea of them."""

from msgspec.structs import replace

from reberth.events.commands import Apply, Remove
from reberth.events.reports import Domain, Seen
from reberth.events.spec import ResourceSpec
from reberth.services.controller.resources.locate import ASK_AGAIN
from reberth.services.controller.turn import BackgroundResult, Now
from tests.controller.rig import Rig, Voice

RUNNING = Seen("running", generation=1, op="watch", result="ok")


def orders(bench, op):
    return [(each.resource, each.host) for each in bench.logged("order.issued") if each.op == op]


def redeclare(bench, **resources):
    pool = replace(bench.engine.state.spec, resources=resources)
    bench.turn(Apply(id=f"redeclare-{bench.now}", pool=pool, prune=True))


def test_a_renamed_domain_is_not_started_while_a_host_has_it_under_its_old_name():
    h1 = Voice("h1", db=RUNNING)
    bench = Rig(h1, Voice("h2"))
    bench.turn(h1.inventory())
    redeclare(bench, pg=ResourceSpec(domain="db", host="h2"))
    for _ in range(3):
        bench.turn(h1.inventory())
        bench.run(3)
    assert not orders(bench, "start")
    h1.resources = {"db": Seen("running", generation=9, op="forget", result="ok")}
    h1.others = {"db": Domain(1024, 1)}
    bench.turn(h1.inventory())
    bench.run(3)
    assert bench.status.resources["pg"].host == "h1"
    assert not orders(bench, "start")


def test_a_host_where_a_removed_resource_once_ran_lets_go_of_it_too():
    h1 = Voice("h1", old=Seen("stopped", generation=1, op="stop", result="ok"))
    assert orders(Rig(h1, resources=()), "forget") == [("old", "h1")]


def test_a_resource_given_another_domain_is_looked_for_like_a_new_one():
    h2 = Voice("h2")
    h2.others = {"legacy": Domain(1024, 1)}
    bench = Rig(Voice("h1"), h2, resources=())
    redeclare(bench, db=ResourceSpec(host="h1", state="stopped"))
    bench.run(3)
    redeclare(bench, db=ResourceSpec(host="h1", state="started", domain="legacy"))
    bench.run(3)
    assert not orders(bench, "start")
    assert bench.status.resources["db"].host == "h2"


def test_a_resource_may_be_removed_just_as_the_hosts_are_asked_for_it_again():
    h1 = Voice("h1")
    bench = Rig(h1, resources=())
    bench.declare(hosts=("h2",), resources=("ip",), driver="ocf", agent="heartbeat:Dummy")
    bench.turn(h1.inventory(position=10_000))
    remove = Remove(id="remove", resources=("ip",))
    background = bench.engine.turn(Now(bench.now, 1e9 + bench.now), [remove]).background
    bench.now += ASK_AGAIN
    bench.turn(*(BackgroundResult(each.id, each.work()) for each in background))
    assert not bench.status.resources
