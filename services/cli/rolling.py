"""Rolling maintenance: one host after another, with each stage noted in a journal."""

import os
import subprocess
import sys
from dataclasses import dataclass

from msgspec.structs import replace

from reberth.events import commands
from reberth.events.client import Client
from reberth.events.commands import Command
from reberth.events.errors import BadInput, ReberthError, Refused
from reberth.events.support import programs
from reberth.events.support.text import counted, listing
from reberth.services.cli import member_hooks
from reberth.services.cli.display import output
from reberth.services.cli.roll_journal import Journal
from reberth.services.cli.sending import SendOptions, send
from reberth.services.cli.waiting import Deadline
from reberth.services.onboarding import asking

RETURN_WITHIN = 1800.0
ANSWER_WITHIN = 10.0


@dataclass(frozen=True)
class Terms:
    command: str
    health: str | None
    reboots: bool
    timeout: float | None
    allow_restart: bool
    stop_pinned: bool
    force: bool
    reason: str
    json: bool


class Roll:
    def __init__(self, client: Client, terms: Terms, journal: Journal) -> None:
        self._client, self._terms, self._journal = client, terms, journal

    def rehearse(self) -> None:
        """Each drain is tried against the pool as it is now."""
        for host in self._journal.left:
            output.note(f"{host}:", "bold")
            self._send(self._drain(host), dry_run=True)

    def run(self) -> None:
        journal = self._journal
        journal.save()
        try:
            for host in journal.left:
                self._service(host)
            astray = self._bring_everything_home()
        except (ReberthError, KeyboardInterrupt) as error:
            if isinstance(error, Refused | BadInput) and self._is_untouched():
                journal.discard()  # Its homes would be out of date by the next roll.
            else:
                output.note("The roll has stopped. Run `reberth roll` again to go on from here.")
            raise
        journal.discard()
        if astray:
            message = f"every host is done, but {listing(astray)} could not be moved back"
            raise Refused("not-home", message)
        if not self._terms.json:
            rolled = counted(len(journal.hosts), "host")
            output.say(f"Rolled {rolled}; everything is back where it was.", "good")

    def _is_untouched(self) -> bool:
        first = self._client.board.host(self._journal.hosts[0])
        return not self._journal.done and (first is None or first.service == "open")

    def _service(self, host: str) -> None:
        journal = self._journal
        output.note(f"{host} ({len(journal.done) + 1} of {len(journal.hosts)})", "bold")
        if journal.stage == "drain":
            self._send(self._drain(host))
            view = self._client.board.host(host)
            if view is None or view.service != "maintenance" or view.resources:
                raise Refused("not-drained", f"{host} is not empty, so the command was not run")
            if not self._terms.force:
                member_hooks.await_majority_without(self._client, host, self._terms.timeout)
            self._run_command(host, view.boot)
        if journal.stage == "wait":
            self._await_return(host)
            journal.stage = "undrain"
            journal.save()
        view = self._client.board.host(host)
        if view and view.service != "open":
            # Whatever cannot come home yet is moved at the end.
            self._send(commands.Undrain(host=host), may_fall_short=True)
        journal.done.append(host)
        journal.stage = "drain"
        journal.save()

    def _run_command(self, host: str, boot: int) -> None:
        """If it reboots this very machine, the roll ends with it, and must not repeat it."""
        journal = self._journal
        ends_us = self._terms.reboots and host == member_hooks.own_host(self._client)
        journal.stage, journal.boot = "wait" if ends_us else "drain", boot
        journal.save()
        if ends_us:
            output.note("Once this machine is back, run the same `reberth roll` to finish.")
        try:
            self._execute(host)
        except (ReberthError, KeyboardInterrupt):
            journal.stage = "drain"
            raise
        else:
            journal.stage = "wait"
        finally:
            journal.save()

    def _drain(self, host: str) -> Command:
        restart, stop = self._terms.allow_restart, self._terms.stop_pinned
        return commands.Drain(hosts=(host,), allow_restart=restart, stop_pinned=stop)

    def _execute(self, host: str) -> None:
        """It keeps the terminal, so that it may ask for a password; our stdout is for results."""
        code = subprocess.run(
            ["sh", "-c", self._terms.command],
            env=os.environ | {"REBERTH_HOST": host},
            stdout=sys.stderr,
        ).returncode
        if code != 0:
            message = f"the command exited with {code} for {host}, which stays in maintenance"
            raise ReberthError("exec-failed", message)

    def _await_return(self, host: str) -> None:
        terms = self._terms
        deadline = Deadline(RETURN_WITHIN if terms.timeout is None else terms.timeout)
        output.note(f"waiting for {host} to {'boot again' if terms.reboots else 'report'}")
        late = f"{host} has not come back, and stays in maintenance"
        deadline.until(lambda: self._has_returned(host), late, pause=0.2)
        if terms.health is None:
            return
        argv, env = ["sh", "-c", terms.health], {"REBERTH_HOST": host}
        output.note(f"waiting for {host} to be healthy")
        deadline.until(
            lambda: programs.run(argv, timeout=max(deadline.left, 1), env=env).ok,
            f"the health command keeps failing for {host}, which stays in maintenance",
            pause=1.0,
        )

    def _has_returned(self, host: str) -> bool:
        """A host counts as up for a while after it dies, so its agent must answer afresh."""
        try:
            view = self._client.board.host(host)
            if (
                not view
                or view.state != "up"
                or view.boot < self._journal.boot + self._terms.reboots
            ):
                return False
            answers = asking.inspect(self._client, commands.Inspect(hosts=(host,)), ANSWER_WITHIN)
        except ReberthError:  # The host that is being serviced may run Redis or the controller.
            return False
        return host in answers and answers[host].boot == view.boot

    def _bring_everything_home(self) -> dict[str, str]:
        """One move can make room for another, so go round for as long as any succeeds."""
        astray = self._astray()
        while astray:
            for name, home in astray.items():
                if self._astray(name):  # It may have come along with its group.
                    restart = self._terms.allow_restart
                    move = commands.Migrate(resource=name, host=home, allow_restart=restart)
                    self._send(move, may_fall_short=True)
            before, astray = astray, self._astray()
            if len(astray) >= len(before):
                break
        return astray

    def _astray(self, *names: str) -> dict[str, str]:
        homes = self._journal.homes
        views = self._client.board.resources(names or homes)
        running = {name: view.host for name, view in views.items() if view.state == "running"}
        return {name: homes[name] for name, host in running.items() if host != homes[name]}

    def _send(self, command: Command, dry_run: bool = False, may_fall_short: bool = False) -> None:
        terms = self._terms
        command = replace(
            command, dry_run=dry_run, force=terms.force, reason=terms.reason or "roll"
        )
        result = send(self._client, command, SendOptions(timeout=terms.timeout, json=terms.json))
        accepted_or_move = not result.outcome.refused or isinstance(command, commands.Migrate)
        if isinstance(result.error, Refused) and may_fall_short and accepted_or_move:
            output.warn(result.error.message)
        elif result.error:
            raise result.error
