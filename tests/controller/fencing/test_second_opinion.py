from msgspec.structs import replace

from reberth.events.commands import Apply
from reberth.events.jobs import ASK_HYPERVISOR, HypervisorAsked
from reberth.events.spec import PoolSpec
from tests.controller.rig import Rig, Voice

NO_CERTIFICATE = {"domains": None, "problem": "no client certificate"}


def pool():
    h1 = Voice("h1")
    bench = Rig(h1, Voice("h2"), Voice("h3"))
    host = replace(bench.engine.state.spec.hosts["h1"], uri="qemu+tls://h1/system")
    bench.turn(Apply(id="uri", pool=PoolSpec(hosts={"h1": host})))
    return bench, h1


def run(bench, seconds, **found):
    """The workers answer each question with `found`."""
    for _ in range(seconds):
        bench.run(1)
        jobs, bench.jobs = bench.jobs, []
        for host, token in (job.id.split("/") for job in jobs if job.kind == ASK_HYPERVISOR):
            bench.turn(HypervisorAsked(host=host, token=token, **found))


def test_a_worker_that_cannot_ask_is_found_out_while_the_host_is_up():
    bench, _ = pool()
    run(bench, 1, **NO_CERTIFICATE)
    assert "no-second-opinion" in bench.alerts
    run(bench, 31, domains=())
    assert "no-second-opinion" not in bench.alerts


def test_one_slow_answer_raises_no_alert_and_two_do():
    bench, _ = pool()
    run(bench, 1, domains=None)
    assert "no-second-opinion" not in bench.alerts
    run(bench, 31, domains=None)
    assert "no-second-opinion" in bench.alerts


def test_a_silent_host_is_fenced_on_its_own_silence_and_never_on_the_workers_fault():
    bench, h1 = pool()
    bench.voices.remove(h1)
    run(bench, 120, **NO_CERTIFICATE)
    assert "host-held" in bench.alerts
    assert not bench.logged("fence.ordered")
    run(bench, 3, domains=None)
    assert [each.host for each in bench.logged("fence.ordered")] == ["h1"]
