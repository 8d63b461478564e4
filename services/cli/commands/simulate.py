"""`reberth simulate`: play a scenario, or seeded faults, on virtual time."""

import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reberth.events.errors import BadInput, Refused
from reberth.events.support.text import counted
from reberth.services.cli.display import output
from reberth.services.cli.options import Json

if TYPE_CHECKING:
    from reberth.services.simulator.scenarios.play import Played
    from reberth.services.simulator.world.recorder import Line

Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="Show every event, and what the hosts really did.")
]

# Bookkeeping, which the timeline leaves out unless asked.
_MINOR = {
    *("host.inventoried", "order.issued", "step.ended", "search.began", "search.ended"),
    *("fence.claimed", "resource.released", "alert.delivered"),
}


def simulate(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]")] = None,
    chaos: Annotated[bool, typer.Option("--chaos", help="Play seeded faults instead.")] = False,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="The first seed.")] = None,
    runs: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many seeds.")] = None,
    verbose: Verbose = False,
    json: Json = False,
) -> None:
    """Play a pool file's `steps` against the real controller, workers and agents.

    Only the clock, Redis, the drivers and the fence devices are simulated, and no outside program
    is run. With --chaos, each seed makes up a pool and a storm of faults, the same on every run.
    Exit code 3 means that an expectation was not met, or that a promise was broken.
    """
    if chaos and file is None:
        first = secrets.randbelow(10**9) if seed is None else seed
        _storm(range(first, first + (runs or 1)), verbose, json)
    elif file and not chaos and seed is None and runs is None:
        _play(file, verbose, json)
    else:
        raise BadInput("usage", "give either a scenario FILE, or --chaos [--seed N] [--runs N]")


def _storm(seeds: range, verbose: bool, json: bool) -> None:
    from reberth.services.poolfile import write
    from reberth.services.simulator.chaos import trial

    runs, faults, failed = [], 0, 0
    for seed in seeds:
        run = trial.run(seed)
        faults, failed = faults + run.faults, failed + bool(run.violation)
        if json:
            shown = ("seed", "faults", "seconds", "head", "violation")
            runs.append({key: getattr(run, key) for key in shown})
            continue
        if verbose:
            output.text(write.toml(run.pool))
            _show_lines(run.lines, verbose)
        if run.violation:
            for line in f"seed {seed}: {run.violation.code}: {run.violation.message}".splitlines():
                output.say(line, "bad")
        elif (seed - seeds.start + 1) % 100 == 0:
            output.note(f"{seed - seeds.start + 1:,} of {len(seeds):,} seeds", "dim")
    if json:
        output.document({"runs": runs, "failed": failed})
    else:
        which = f"seed {seeds[0]}" if len(seeds) == 1 else f"seeds {seeds[0]} to {seeds[-1]}"
        verdict = f"{counted(failed, 'seed')} broke a promise" if failed else "every promise held"
        output.say(f"{which}: {counted(faults, 'fault')}; {verdict}", "bad" if failed else "good")
    if failed:
        raise typer.Exit(Refused.exit_code)


def _play(file: Path, verbose: bool, json: bool) -> None:
    from reberth.services.cli import parsing
    from reberth.services.simulator.scenarios import play, script

    commands = script.Commands(parsing.commands_of, parsing.COMMAND_NAMES)
    loaded = script.load(file, commands, output.warn)
    steps = []
    for played in play.play(loaded):
        steps.append(played)
        if not json:
            _show(played, verbose)
    failures = [
        {"code": each.failure.code, "message": f"step {n} ({each.step}): {each.failure.message}"}
        for n, each in enumerate(steps)
        if each.failure
    ]
    if json:
        error = {"error": failures[0]} if failures else {}
        output.document({"steps": [_as_json(each) for each in steps], **error})
    for failure in failures:
        output.note(failure["message"], "bad")
    if failures:
        raise typer.Exit(Refused.exit_code)


def _as_json(played: "Played") -> dict[str, object]:
    shown = {"step": played.step, "refused": played.refused, "status": played.status}
    return shown | {"actions": played.actions, "failure": played.failure}


def _show(played: "Played", verbose: bool) -> None:
    if played.failure:
        output.say(f"> {played.step}: FAILED: {played.failure.message}", "bad")
    elif played.step.lower().split()[0] == "expect":
        output.say(f"> {played.step}: yes", "good")
    else:
        output.say(f"> {played.step}", "bold")
    _show_lines(played.lines, verbose)
    if played.restless:
        output.say("  still going on after ten minutes", "warn")
    if played.step.split()[0] == "status":
        from reberth.services.cli.commands import status

        status.show(played.status)


def _show_lines(lines: Iterable["Line"], verbose: bool) -> None:
    for line in lines:
        tag = None if isinstance(line.what, str) else line.what.__struct_config__.tag
        if verbose or (tag and tag not in _MINOR):
            minutes, seconds = divmod(round(line.at, 1), 60)
            moment = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:04.1f}"
            if tag:
                loud = tag in ("alert.raised", "command.refused", "op.failed")
                output.say(f"  {moment}  {line.text}", "warn" if loud else "")
            else:
                output.say(f"  {moment}  [{line.text}]", "dim")
