"""Send a command, wait until its work is over, and say what came of it."""

import dataclasses
import time
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict, replace

from reberth.events import commands
from reberth.events.client import Client
from reberth.events.commands import Command, Outcome
from reberth.events.errors import BadInput, ReberthError, Refused, TimedOut
from reberth.events.redis.server import Unavailable
from reberth.events.steps import Proposal
from reberth.events.support.text import listing
from reberth.services.actor import signed
from reberth.services.cli import member_hooks
from reberth.services.cli.display import output, tables
from reberth.services.cli.options import can_ask, confirm
from reberth.services.cli.verdict import Standing, judge
from reberth.services.cli.waiting import POLL, Deadline, wait

PATIENCE = 60.0  # For a controller's answer, unless --timeout says otherwise.
# These speak of things as they are now. Carried out hours later, they could be wrong.
_ABOUT_NOW = commands.Fence | commands.ConfirmOff | commands.ReleaseClaims | commands.Shutdown


@dataclass(frozen=True)
class SendOptions:
    yes: bool = False
    detach: bool = False
    timeout: float | None = None
    json: bool = False


@dataclass
class Result:
    outcome: Outcome
    standing: Standing | None = None  # None: not waited for.
    error: ReberthError | None = None


def carry_out(client: Client, command: Command, options: SendOptions) -> int:
    """The exit code."""
    with client:
        if not (options.yes or command.dry_run):
            _ask_first(client, command, options)
        result = send(client, command, options)
        if isinstance(command, commands.Arm) and _may_disable_autostart(command, result, options):
            result = send(client, replace(command, disable_autostart=True), options)
    if options.json:
        output.document(_document(result))
    elif result.error:
        output.error(result.error)
    return result.error.exit_code if result.error else 0


def send(client: Client, command: Command, options: SendOptions) -> Result:
    """Unless JSON is wanted, this prints all but the error as it goes."""
    if isinstance(command, commands.Shutdown) and command.deadline and options.timeout is None:
        # A UPS hook must get its turn back, even if the controller has lost power first.
        options = dataclasses.replace(options, timeout=command.deadline + 2)
    deadline = Deadline(options.timeout)
    try:
        outcome = member_hooks.answer(client, command, lambda each: _answer(client, each, options))
        for warning in outcome.warnings:
            output.warn(warning)
        if not options.json:
            _show_answer(command, outcome)
        if outcome.refused:
            return Result(outcome, error=_refusal(outcome))
        if command.dry_run or options.detach:
            return Result(outcome, error=_incomplete(command, outcome) or _left_out(outcome))
        standing = wait(client, command, outcome, deadline)
    except KeyboardInterrupt:
        output.note("Detached. What was sent goes on; see `reberth status`.")
        raise
    if not options.json:
        output.show(standing.lines())
    return Result(outcome, standing, judge(command, standing) or _left_out(outcome))


def _answer(client: Client, command: Command, options: SendOptions) -> Outcome:
    patience = Deadline(PATIENCE if options.timeout is None else options.timeout)
    led = client.board.led()
    if not led:
        output.warn("no controller leads at the moment")
        if isinstance(command, _ABOUT_NOW):
            patience.until(client.board.led, "no controller leads, so nothing was sent")
            led = True
    [id_] = client.post([signed(command)]).ids
    stored = "the command is stored, and a controller will carry it out when it can"
    if options.detach and not (led or command.dry_run):
        return Outcome(id=id_, message=stored)
    while True:
        try:
            return client.outcome(id_, min(max(patience.left, 0.0), 1.0))
        except (TimedOut, Unavailable) as error:
            if patience.left <= 0:
                cause = (
                    "no controller has answered" if isinstance(error, TimedOut) else error.message
                )
                raise TimedOut(
                    "timeout", cause if command.dry_run else f"{cause}; {stored}"
                ) from None
            time.sleep(POLL)


def _refusal(outcome: Outcome) -> ReberthError | None:
    kind = BadInput if outcome.bad_input else Refused
    return kind(outcome.refused.code, outcome.refused.message) if outcome.refused else None


def _ask_first(client: Client, command: Command, options: SendOptions) -> None:
    if question := _question(client, command):
        if can_ask():  # Nobody should have to vouch for what would be refused anyway.
            trial = _answer(client, replace(command, dry_run=True), options)
            if error := _refusal(trial):
                raise error
        confirm(question, yes=False)


def _question(client: Client, command: Command) -> str | None:
    match command:
        case commands.Fence(drill=True):
            return f"Power {command.host} off and on again?"
        case commands.Fence():
            return f"Cut the power of {command.host}, and of all that runs on it?"
        case commands.ConfirmOff():
            return f"Have you made sure that {command.host} is off? If not, disks will be ruined."
        case commands.ReleaseClaims():
            return f"Have you made sure that no fence agent for {command.host} is still running?"
        case commands.Stop() | commands.Restart() if not command.named:
            whose = f"of tenant {command.tenant}" if command.tenant else "in the pool"
            return f"{type(command).__name__} every resource {whose}?"
        case commands.Shutdown():
            return "Stop everything that the pool runs?"
        case commands.Remove():
            return f"Stop managing {listing([*command.resources, *command.hosts])}?"
        case commands.Apply(prune=True):
            live = client.status()
            gone = [
                name
                for section in ("hosts", "resources", "rules", "leases")
                for name in getattr(live, section)
                if name not in getattr(command.pool, section)
            ]
            return f"Remove {listing(gone)} from the pool?" if gone else None
    return None


def _may_disable_autostart(command: commands.Arm, result: Result, options: SendOptions) -> bool:
    if not result.error or result.error.code != "autostart":
        return False
    if command.disable_autostart or command.dry_run or not (options.yes or can_ask()):
        return False
    output.note(result.error.message, "warn")
    confirm("Turn autostart off? The pool starts these domains from now on.", options.yes)
    return True


def _incomplete(command: Command, outcome: Outcome) -> Refused | None:
    left = outcome.proposal.unplaced if outcome.proposal else ()
    if not left or isinstance(command, commands.Apply):
        return None
    return Refused(left[0].code, f"there is no place for {listing(one.resource for one in left)}")


def _left_out(outcome: Outcome) -> Refused | None:
    why = list(outcome.left_out.values())
    lines = [f"left out: {listing(outcome.left_out)}", *(each.message for each in why)]
    return Refused(why[0].code, "\n".join(lines)) if why else None


def _show_answer(command: Command, outcome: Outcome) -> None:
    styles = {"+": "good", "-": "bad", "~": "warn"}
    output.show(output.styled(line, styles.get(line[:1], "")) for line in outcome.changes)
    if outcome.proposal and (command.dry_run or outcome.refused):
        output.show(tables.proposal(outcome.proposal))
    output.show(tables.advice(outcome.advice))
    if outcome.message and not outcome.refused:
        plan = f"plan {outcome.plan}"
        unnamed = outcome.plan and plan not in outcome.message
        output.paragraph(f"{outcome.message} ({plan})" if unnamed else outcome.message)
    if command.dry_run and not outcome.refused:
        output.note("This was a dry run: nothing has changed.", "dim")


def _document(result: Result) -> dict[str, Any]:
    outcome = result.outcome
    shown = ("id", "message", "changes", "warnings", "plan", "left_out", "advice")
    document = {key: getattr(outcome, key) for key in shown}
    document |= asdict(outcome.proposal or Proposal()) | {"refused": outcome.refused}
    if result.standing:
        document |= result.standing.document()
    return document | (output.error_document(result.error) if result.error else {})
