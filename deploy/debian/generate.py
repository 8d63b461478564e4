"""generate.py hook | manual | bash | zsh | fish: print that file of the package."""

import os
import sys
from collections.abc import Iterator
from importlib.metadata import version

from typer.core import TyperGroup

from reberth.events.redis.server import Server
from reberth.services.agent.drivers.libvirt import gate
from reberth.services.agent.options import AgentOptions
from reberth.services.cli.app import load, parser
from reberth.services.cli.click_types import Command, Context
from reberth.services.cli.command_table import SECTIONS

HEAD = """\
.TH REBERTH 1 "" "reberth {version}"
.SH NAME
reberth \\- high availability for pools of KVM/libvirt hosts
.SH SYNOPSIS
.B reberth
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
When a host dies, Reberth proves that it is off and starts its virtual machines elsewhere.
Begin with
.B reberth init
on the first host, or see it work with
.BR "reberth demo" ."""
TAIL = """\
.SH EXIT STATUS
0 done, 1 failed, 2 bad usage or bad input, 3 the answer is no, 4 timed out waiting.
.SH FILES
.TP
.I /var/lib/reberth
This member's keys, Redis, backups and agent state. REBERTH_DATA names another place.
.TP
.I /etc/reberth/reberth.toml
Defaults for flags.
.TP
.I /etc/libvirt/hooks/qemu.d/reberth
The start gate, which lets a protected guest start only on the host that holds it.
.SH SEE ALSO
.BR virsh (1),
and the manual in /usr/share/doc/reberth/docs."""


def manual() -> Iterator[str]:
    yield HEAD.format(version=version("reberth"))
    for title, entries in SECTIONS.items():
        yield f".SH {title.upper()}"
        for name in entries:
            yield from _described(f"reberth {name}", load(name))
    yield TAIL


def _described(name: str, command: Command) -> Iterator[str]:
    context = Context(command, info_name=name, help_option_names=[])
    yield f".SS {_roff(' '.join([name, *command.collect_usage_pieces(context)]))}"
    for paragraph in (command.help or "").replace("\b", "").split("\n\n"):
        yield f".PP\n{_roff(paragraph)}"
    for flag, meaning in filter(None, (each.get_help_record(context) for each in command.params)):
        yield f".TP\n\\fB{_roff(flag)}\\fR\n{_roff(meaning)}"
    for part, subcommand in command.commands.items() if isinstance(command, TyperGroup) else ():
        yield from _described(f"{name} {part}", subcommand)


def _roff(text: str) -> str:
    return "\\&" + " ".join(text.split()).replace("\\", "\\e").replace("-", "\\-")


def main(what: str) -> None:
    if what == "hook":  # As an agent with no flags writes it.
        sys.stdout.buffer.write(gate.script(AgentOptions(server=Server("unix://"), host="")))
    elif what == "manual":
        print(*manual(), sep="\n")
    else:
        os.environ["_REBERTH_COMPLETE"] = f"source_{what}"
        parser().main([], "reberth")


if __name__ == "__main__":
    main(*sys.argv[1:])
