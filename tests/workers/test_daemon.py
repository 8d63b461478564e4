"""The worker on a real Redis, with the test in the controller's place."""

import os
import subprocess
import sys
import threading

import msgspec
import pytest
import rq
from rq.job import Callback

from reberth.events.jobs import (
    ClaimAsked,
    FenceReported,
    HypervisorAsked,
    Job,
    Note,
    Notified,
    PowerRead,
)
from reberth.events.orders import Order
from reberth.events.spec import Device, FenceLevel, Notifier, ResourceSpec
from reberth.events.views import AlertView, Message, Target
from reberth.workers import daemon, queues
from tests import needs
from tests.waiting import until

pytestmark = pytest.mark.live


class Controller:
    def __init__(self, link):
        self.redis, self.keys, self.targets = link.redis, link.keys, {}

    def declare(self, host, *devices, **fields):
        levels = tuple(FenceLevel((device,)) for device in devices)
        self.targets[host] = Target(1, 1, levels, None, 250, None, {}, False)
        self.publish(host, **fields)

    def publish(self, host, **fields):
        self.targets[host] = msgspec.structs.replace(self.targets[host], **fields)
        self.redis.hset(self.keys.targets, host, msgspec.json.encode(self.targets[host]))

    def ask(self, *jobs):
        queues.enqueue(self.redis, self.keys.prefix, [Job(*job) for job in jobs])

    def notes(self, kind):
        stored = [next(iter(fields.values())) for _, fields in self.redis.xrange(self.keys.notes)]
        notes = [msgspec.json.decode(each, type=Note) for each in stored]
        return [note for note in notes if isinstance(note, kind)]

    def wait_for(self, kind, count=1):
        until(lambda: len(self.notes(kind)) >= count, kind.__name__, timeout=200)
        return self.notes(kind)

    def grant(self, asked):
        self.publish(asked.host, attempt=None, claims={asked.claim: asked.claimant})


@pytest.fixture
def controller(link):
    return Controller(link)


@pytest.fixture
def worker(server):
    stop = threading.Event()
    thread = threading.Thread(target=daemon.run, args=(daemon.WorkerOptions(server), stop))
    thread.start()
    yield
    stop.set()
    thread.join()


def held_agent(folder):
    """Says that it was called, and answers `off` once the file `go` exists."""
    agent = folder / "agent"
    agent.write_text(
        f"#!/bin/sh\nread action; touch {folder}/called.$$\n"
        f"until [ -e {folder}/go ]; do sleep 0.5; done\n"
        '[ "$action" = action=off ] || exit 2\n'
    )
    agent.chmod(0o755)
    return Device(str(agent))


def test_of_two_copies_of_a_fence_job_only_the_one_with_the_claim_acts(
    worker, controller, tmp_path
):
    needs.program("fence_dummy")
    power = tmp_path / "power"
    power.write_text("on")
    controller.declare("h1.example", Device("fence_dummy", {"status_file": str(power)}), attempt=5)
    controller.ask(("fence", "h1.example"), ("fence", "h1.example"))
    first, second = controller.wait_for(ClaimAsked, 2)
    assert power.read_text() == "on"
    controller.grant(second)
    until(lambda: len({note.claim for note in controller.notes(FenceReported)}) == 2)
    results = {note.claim: note.off for note in reversed(controller.notes(FenceReported))}
    assert results == {first.claim: False, second.claim: True}
    assert power.read_text() == "off"


def test_hung_status_reads_hold_up_neither_each_other_nor_a_fence(worker, controller, tmp_path):
    hosts = [f"h{number}" for number in range(70)]
    for host in hosts:
        controller.declare(host, held_agent(tmp_path))
    controller.declare("victim", Device("false"), attempt=5)
    try:
        controller.ask(*(("read-power", f"{host}/t") for host in hosts))
        until(lambda: len(list(tmp_path.glob("called.*"))) == 64, "every thread to hang", 200)
        controller.ask(("fence", "victim"))
        controller.grant(*controller.wait_for(ClaimAsked))
        assert controller.wait_for(FenceReported)[0].message == "false status: exit code 1"
        assert controller.notes(PowerRead) == []
    finally:
        (tmp_path / "go").touch()
    assert {note.host for note in controller.wait_for(PowerRead, 70)} == set(hosts)


def test_orders_opinions_and_alerts_flow_again_after_redis_restarts(
    worker, controller, redis_server, tmp_path
):
    needs.program("virsh")
    redis, keys = controller.redis, controller.keys
    until(lambda: set(queues.live_workers(redis, keys.prefix).values()) == {1}, "listeners")
    assert set(queues.live_workers(redis, "another-pool").values()) == {0}
    redis_server.kill()
    redis_server.start()
    redis.connection_pool.disconnect()

    controller.declare("h1", uri="test:///default")
    address = {"host": "h1", "identity": "i", "boot": 1, "incarnation": 1}
    order = Order(
        op="start", resource="a", generation=1, position=3, spec=ResourceSpec(), **address
    )
    redis.hset(keys.plan_orders(2), "h1/a", msgspec.json.encode(order))
    notifiers = (Notifier(command=("tee", "-a", f"{tmp_path}/told")), Notifier(command=("false",)))
    redis.hset(
        keys.outbox, 8, msgspec.json.encode(Message(AlertView("c", "m"), False, 8, notifiers))
    )
    controller.ask(("advance", "2/3"))
    until(lambda: redis.xlen(keys.orders("h1")), "the order")

    def asked_again(job, kind, enough):
        controller.ask(job)
        return enough(controller.wait_for(kind))

    def listed(notes):
        return notes[-1].domains == ("test",)

    until(lambda: asked_again(("ask-libvirt", "h1/t"), HypervisorAsked, listed), "virsh", 200)
    until(lambda: asked_again(("notify", "8"), Notified, lambda notes: len(notes) > 1), "a retry")
    assert controller.notes(Notified)[0].problem == "notifier 2: exit code 1"
    assert len((tmp_path / "told").read_text().splitlines()) == 1


def test_only_listed_functions_run_and_no_callbacks(worker, controller, tmp_path):
    queue = queues.open_queue(controller.redis, controller.keys.prefix, "opinions")
    stranger = queue.enqueue("os.mkdir", str(tmp_path / "made"))
    until(lambda: stranger.is_failed, "the refusal")
    pickled = rq.Queue(queue.name, queue.connection).enqueue(os.mkdir, str(tmp_path / "made"))
    until(lambda: pickled.is_failed, "the refusal")
    assert not (tmp_path / "made").exists()
    # If the callback were looked up, the job would fail.
    ours = queue.enqueue("ask-libvirt", "h1/t", on_success=Callback("no.such.function"))
    until(lambda: ours.is_finished, "our own job")


def test_a_pool_keeps_all_of_rqs_keys_to_itself(worker, controller, link):
    controller.declare("h1", Device("true", {}))
    queues.enqueue(link.redis, "other", [Job("fence", "h1")])
    controller.ask(("read-power", "h1/t"), ("ask-libvirt", "h1/t"))
    until(lambda: not any(queues.backlog(link.redis, "reberth").values()))
    until(lambda: set(queues.live_workers(link.redis, "reberth").values()) == {1})
    assert queues.backlog(link.redis, "other")["fencing"] == 1
    assert {tuple(key.split(":")[:3]) for key in link.scan("rq:*")} == {
        ("rq", "pool", "reberth"),
        ("rq", "pool", "other"),
    }


WORKER = """
import sys
from reberth.events.redis.server import Server
from reberth.workers import daemon
daemon.run(daemon.WorkerOptions(Server(sys.argv[1])))
"""


def test_a_killed_workers_claim_ends_once_its_fence_agent_has(
    request, controller, server, tmp_path, no_strangers
):
    controller.declare("h1", held_agent(tmp_path), attempt=5)
    controller.declare("h2")
    controller.ask(("fence", "h1"))
    with subprocess.Popen([sys.executable, "-c", WORKER, server.url]) as doomed:
        try:
            [asked] = controller.wait_for(ClaimAsked)
            controller.grant(asked)
            until(lambda: list(tmp_path.glob("called.*")), "the fence agent")
        finally:
            doomed.kill()
    try:
        controller.publish("h2", claims={"no-agent": asked.claimant})
        request.getfixturevalue("worker")
        assert {note.host for note in controller.wait_for(FenceReported, 2)} == {"h2"}
    finally:
        (tmp_path / "go").touch()
    until(lambda: any(note.claim == asked.claim for note in controller.notes(FenceReported)))
    assert not any(note.off for note in controller.notes(FenceReported))
