"""The steps that `reberth demo` runs and narrates."""

import shlex
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from reberth.events import commands, facts
from reberth.events.errors import BadInput, ReberthError, TimedOut
from reberth.events.redis.log import Log
from reberth.events.redis.server import Server
from reberth.events.sentences import sentence
from reberth.events.support import daemons
from reberth.events.support.text import listing
from reberth.events.views import Status
from reberth.services.actor import signed
from reberth.services.api.options import LISTEN, ServeOptions
from reberth.services.cli import server
from reberth.services.cli.commands import status
from reberth.services.cli.display import output
from reberth.services.demo import pool as demo
from reberth.services.planner.reserve.tolerance import tolerance
from reberth.services.projector.planner_input import situation

PATIENCE = 120.0
OFF_FOR = 15.0  # With --keep, a fenced host is switched on again after this long.
_TOLD = (facts.HostLost, facts.FenceOrdered, facts.HostFenced, facts.PlanMade, facts.OrderEnded)


def tour(keep: bool, listen: str | None, json: bool) -> None:
    daemons.configure("error")
    stop = daemons.stop_on_signals()
    signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGTERM))
    with demo.running() as pool:
        guide = _Guide(pool, stop.is_set, quiet=json)
        address = _free_address(listen, pool.client.link.server) if keep else None
        if address:
            pool.start("serve", "--listen", _spelt(*address))
        guide.open()
        result = guide.fail_over()
        if address:
            result |= guide.invite(address)
        if json:
            output.document(result)
        if keep:
            with suppress(KeyboardInterrupt):
                guide.stay()
    guide.tell("\nEverything is cleaned up.")
    if not keep:
        guide.tell("Next: `reberth demo --keep` leaves the pool up, with its console.")


class _Guide:
    def __init__(self, pool: demo.Pool, stopped: Callable[[], bool], quiet: bool) -> None:
        self._pool, self._stopped, self._quiet = pool, stopped, quiet
        self._client = pool.client

    def tell(self, text: str, style: str = "") -> None:
        if not self._quiet:
            for line in text.split("\n"):
                output.paragraph(line, style)

    def open(self) -> None:
        self.tell("Starting a controller, a worker and the agents of three hosts.", "bold")
        if not self._pool.durable:
            output.warn("no redis-server is installed; this runs on fakeredis, and nothing is kept")
        self._until(self._client.board.led, "a controller to lead")
        outcome = self._client.ask(signed(commands.Apply(pool=self._pool.spec())), PATIENCE)
        if outcome.refused:
            raise ReberthError(outcome.refused.code, outcome.refused.message)
        self._until(self._all_run, "the resources to start")
        targets = self._client.board.targets
        self._until(
            lambda: all(each.trusted for each in targets().values()), "the fence devices to be read"
        )
        self._show()

    def fail_over(self) -> dict[str, Any]:
        before = self._client.status()
        victim = before.resources["db-1"].host or ""
        lost = [name for name, view in before.resources.items() if view.host == victim]
        self.tell(f"\nCutting the power of {victim}, which runs {listing(lost)}.", "bold")
        position, cut = before.position, time.time()
        self._pool.machines[victim].power_off()

        def recovered() -> bool:
            nonlocal position
            over = self._all_run(but_not_on=victim)
            for event in Log(self._client.link).events(after=position):
                position = event.position
                if isinstance(event, _TOLD) and not self._quiet:
                    output.show(output.labelled(f"{event.at - cut:6.2f} s", "dim", sentence(event)))
            return over

        self._until(recovered, "the recovery")
        seconds = round(time.time() - cut, 1)
        after = self._show()
        moved = {name: found for name in lost if (found := self._pool.process_of(name))}
        places = (f"{name} runs on {host} as process {pid}" for name, (host, pid) in moved.items())
        self.tell(f"\nRecovered {seconds} s after the power cut: {listing(places)}.", "good")
        recovery = {name: {"host": host, "pid": pid} for name, (host, pid) in moved.items()}
        return {"failed": victim, "seconds": seconds, "recovered": recovery, "status": after}

    def invite(self, address: tuple[str, int]) -> dict[str, Any]:
        from reberth.services.api.tokens import Tokens

        connection = self._client.link
        for machine in self._pool.machines.values():
            machine.power_on()
        self._until(lambda: _listens(address), "the API to listen")
        dashboard = f"http://{_spelt(*address)}/#token={Tokens(connection).add('demo', 'admin')}"
        self.tell("\nEvery host is on again, and the pool stays up until Ctrl-C.", "bold")
        if not self._quiet:  # Wrapping would break these for copying.
            output.show(
                [
                    f"Dashboard: {dashboard}",
                    "In another terminal:",
                    f"  export REBERTH_REDIS={shlex.quote(connection.server.url)}",
                    "  reberth why db-1",
                    "  reberth drain h2",
                    "  reberth fence h3",
                ]
            )
        return {"dashboard": dashboard, "redis": connection.server.url}

    def stay(self) -> None:
        last_on: dict[str, float] = {}
        while True:
            self._pause()
            for name, machine in self._pool.machines.items():
                if machine.powered:
                    last_on[name] = time.monotonic()
                elif time.monotonic() > last_on.get(name, 0) + OFF_FOR:
                    self.tell(f"Switching {name} on again.", "dim")
                    machine.power_on()

    def _all_run(self, but_not_on: str | None = None) -> bool:
        """By the pool's account and by each process's own."""
        views = self._client.status().resources
        hosts = {name: (self._pool.process_of(name) or [None])[0] for name in views}
        return bool(views) and all(
            view.state == "running" and view.settled and view.host == hosts[name] != but_not_on
            for name, view in views.items()
        )

    def _until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                lines = [f"gave up waiting for {what}", *self._pool.last_words()]
                raise TimedOut("timeout", "\n  ".join(lines))
            self._pause()

    def _pause(self) -> None:
        # Signals only set a flag, so that no second Ctrl-C can cut the clean-up short.
        if self._stopped():
            raise KeyboardInterrupt
        for machine in self._pool.machines.values():
            machine.obey()
        time.sleep(0.05)

    def _show(self) -> Status:
        """The controller reviews the tolerance a moment after a change, so work it out afresh."""
        pool = self._client.status()
        if pool.vitals:
            now = tolerance(situation(server.live_state(self._client)))
            pool = replace(pool, vitals=replace(pool.vitals, tolerance=now))
        if not self._quiet:
            output.show(["", *status.lines(pool)])
        return pool


def _free_address(listen: str | None, redis: Server) -> tuple[str, int]:
    """What was asked for, or else the usual port, or else any."""
    host, port = ServeOptions(redis, listen or LISTEN).address
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        probe = socket.create_server((host, port), family=family)
    except OSError as error:
        if listen:
            raise BadInput("bad-address", f"cannot listen on {listen}: {error.strerror}") from None
        probe = socket.create_server((host, 0))
    with probe:
        return host, probe.getsockname()[1]


def _spelt(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _listens(address: tuple[str, int]) -> bool:
    with suppress(OSError), socket.create_connection(address, timeout=1):
        return True
    return False
