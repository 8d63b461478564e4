"""`reberth demo`, `adopt` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from reberth.events.errors import BadInput, Refused
from reberth.events.support.text import counted, listing
from reberth.services.cli import server, values
from reberth.services.cli.commands.pool import print_pool
from reberth.services.cli.display import output
from reberth.services.cli.options import DEFAULT_PREFIX, Json, Prefix, RedisUrl

Patience = Annotated[
    float,
    typer.Option(
        "--timeout", metavar="DURATION", parser=values.duration, help="For agents and workers."
    ),
]
_MARKS = {"ok": "good", "warning": "warn", "problem": "bad"}


def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep the pool up, with its console, until Ctrl-C.")
    ] = False,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="For the console.")
    ] = None,
    json: Json = False,
) -> None:
    """Run a pool of three hosts on this machine, cut the power of one, and watch it recover.

    The hosts are real agents and the resources real processes. It needs no root and no libvirt,
    and leaves nothing behind.
    """
    from reberth.services.cli.demo_story import tour

    tour(keep, listen, json)


def adopt(
    hosts: Annotated[list[str] | None, typer.Argument(metavar="[HOST]...")] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write this, and the XML in domains/ beside it."
        ),
    ] = None,
    into: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Add the hosts and guests that this pool file lacks."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write no file.")] = False,
    uri: Annotated[
        str,
        typer.Option(metavar="TEMPLATE", help="Where other hosts migrate to."),
    ] = "qemu+tls://{host}/system",
    timeout: Patience = 30.0,
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Write a pool file from what the agents see: hosts, sizes, domains and their XML.

    It changes nothing, and warns of what would defeat a failover. A new pool starts in observe
    mode. What the pool has already is kept, and a domain that is shut off stays so.
    """
    from reberth.services.onboarding import adoption

    if file and into:
        raise BadInput("usage", "give --output for a new file, or --into for one that exists")
    with server.connect(redis, prefix) as client:
        state = server.live_state(client)
        adopted = adoption.adopt(client, state, values.names(hosts), uri, timeout)
    for flag in adopted.flags:
        output.warn(flag)
    spec, target = adopted.spec, into or file
    if target is None:
        print_pool(spec, json)
        return
    if into:
        spec = adoption.add_to(adopted, into, dry_run)
    elif not dry_run:
        adoption.save(adopted, target)
    if json:
        found = {"hosts": list(spec.hosts), "resources": list(spec.resources)}
        found["storage"] = list(spec.storage)
        output.document({"file": str(target), **found, "warnings": adopted.flags})
        return
    sizes = f"{counted(len(spec.hosts), 'host')} and {counted(len(spec.resources), 'resource')}"
    if spec.storage:
        sizes += f" (slots on {listing(spec.storage)})"
    if dry_run:
        output.say(f"Would write {sizes} to {target}.")
        return
    output.say(f"Added {sizes} to {into}." if into else f"Wrote {file} with {sizes}.")
    if spec.hosts:
        output.say(f"Give each host its fence device there, then run `reberth apply {target}`.")


def doctor(
    timeout: Patience = 30.0,
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Check whatever a failover depends on, and give a remedy for each finding.

    The workers try the fence devices and URIs. Hosts that lack a VM's disks, secrets, networks,
    devices or CPU are recorded, and the planner avoids them. Exit code 3 means that there is a
    problem, or that something could not be checked.
    """
    from reberth.services.onboarding.doctor import examine

    findings = []
    with server.connect(redis, prefix) as client:
        for finding in examine(client, server.live_state(client), timeout):
            findings.append(finding)
            if not json:
                output.show(
                    output.labelled(f"{finding.level:8}", _MARKS[finding.level], finding.message)
                )
                output.show(output.labelled(" " * 8, "", finding.remedy) if finding.remedy else [])
    problems = sum(finding.level == "problem" for finding in findings)
    if json:
        output.document({"ok": not problems, "findings": findings})
    else:
        warnings = sum(finding.level == "warning" for finding in findings)
        output.say(f"{counted(problems, 'problem')}, {counted(warnings, 'warning')}.", "bold")
    if problems:
        raise typer.Exit(Refused.exit_code)
