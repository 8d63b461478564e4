"""Verdicts on fence devices, from readings that arrive at awkward moments."""

import pytest

from reberth.events import facts
from reberth.events.commands import Cordon, Fence
from reberth.events.devices import key_of
from reberth.events.jobs import Claimant, ClaimAsked, FenceChecked, FenceReported
from reberth.events.spec import Device, FenceLevel, HostSpec
from reberth.services.controller.fencing import device_proof
from reberth.services.controller.turn import Elected
from reberth.services.onboarding import fences
from reberth.services.projector.fold import fold
from reberth.services.projector.publication import publication
from tests.controller.rig import Rig, Voice, device_of

KEY = key_of(device_of("h1"))


def pool():
    return Rig(Voice("h1"), Voice("h2"), Voice("h3"), resources=())


def check(bench, **readings):
    """Answer the next check of h1."""
    for _ in range(4000):
        bench.now += 1
        for job in bench.turn(*(voice.beat() for voice in bench.voices)).jobs:
            if job.kind == "check-fence" and job.id.startswith("h1/"):
                note = FenceChecked(host="h1", problem=None, token=job.id[3:], **readings)
                bench.turn(note)
                return note
    raise AssertionError("h1 was never checked")


def verdicts(bench):
    return [event.verdict for event in bench.logged("device.judged")]


def target(bench):
    return publication(bench.engine.state, whole=True).targets["h1"]


def test_a_host_that_lost_power_just_before_a_check_leaves_its_device_trusted():
    bench = pool()
    check(bench, on=(KEY,))
    check(bench, off=(KEY,))
    bench.now += 0.3
    bench.turn(bench.voices.pop(0).beat())
    bench.run(10)
    bench.voices.append(again := Voice("h1", boot=2))
    bench.turn(again.inventory())
    bench.run(10)
    assert verdicts(bench) == ["trusted"]


def test_a_repeat_of_an_old_reading_does_not_restore_trust():
    bench = pool()
    old = check(bench, on=(KEY,))
    check(bench, off=(KEY,))
    bench.run(3)
    bench.turn(old)
    assert verdicts(bench) == ["trusted", "misreads"]
    assert "fence-misreads" in bench.alerts


def test_a_device_that_its_host_outlived_is_not_called_though_it_reads_on():
    bench = pool()
    bench.turn(Fence(id="drill", host="h1", drill=True))
    me = Claimant("w", "", "", 1, 1)
    bench.turn(ClaimAsked(host="h1", claim="c", attempt=target(bench).attempt, claimant=me))
    level = {"devices": (KEY,), "read_on": (KEY,)}
    bench.turn(FenceReported(host="h1", claim="c", off=True, message="", **level))
    bench.run(40)
    check(bench, on=(KEY,))
    assert verdicts(bench) == ["miswired"]
    bench.turn(Fence(id="fence", host="h1"))
    assert bench.outcomes["fence"].refused.code == "no-fence-device"


@pytest.mark.parametrize("device", [Device("fence_scsi"), device_of("h2")])
def test_a_pool_stored_with_an_unfit_device_goes_on_without_it(device):
    bench = pool()
    state = bench.engine.state
    hosts = {"h1": HostSpec(fence=(FenceLevel((device,)),)), "h2": state.spec.hosts["h2"]}
    fold(state, facts.PoolChanged(position=state.position + 1, hosts=hosts))
    bench.turn(Elected("next", "server"))
    assert "fence-unfit" in bench.alerts
    assert target(bench).fence == ()
    assert ("fence-unfit", "h1") in {
        (each.code, each.subject) for each in fences.examine(state, {})
    }
    bench.turn(Cordon(id="cordon", host="h3"))
    bench.declare(["h3"], ["db"])
    assert not any(outcome.refused for outcome in bench.outcomes.values())
    bench.declare(["h1"], [])
    assert "fence-unfit" not in bench.alerts


@pytest.mark.parametrize(
    ("declared", "trusted", "read_on", "running", "flaw"),
    [
        ("a", "a", "", False, None),
        ("a", "", "a", True, None),
        ("b", "", "a", False, "redeclared"),
        ("a", "", "", False, "untrusted"),
        ("a", "a", "", True, "still-running"),
    ],
)
def test_a_report_is_judged_as_things_stand(declared, trusted, read_on, running, flaw):
    level = {"devices": ("a",), "read_on": tuple(read_on)}
    report = FenceReported(host="h1", claim="c", off=True, message="", **level)
    assert device_proof.flaw_in(report, set(declared), set(trusted), running) == flaw
