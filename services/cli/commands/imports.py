"""`reberth import`: print a pool file made from another cluster manager's configuration."""

import re
from pathlib import Path
from typing import Annotated

import typer

from reberth.events.support.text import counted
from reberth.services.cli.display import output
from reberth.services.cli.options import Json
from reberth.services.importers.draft import Imported
from reberth.services.poolfile import write

importing = typer.Typer(
    help="Print a pool file made from a Proxmox or Pacemaker configuration.", no_args_is_help=True
)


@importing.command()
def proxmox(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...")],
    hosts: Annotated[
        str, typer.Option(metavar="A,B,C", help="The nodes, where no JSON lists them.")
    ] = "",
    json: Json = False,
) -> None:
    """Read rules.cfg, resources.cfg, groups.cfg and the JSON of `pvesh get /cluster/resources`.

    Give any of them, under any name, or a folder such as /etc/pve/ha.
    """
    from reberth.services.importers.proxmox.convert import convert

    _print(convert(paths, re.findall(r"[^,;\s]+", hosts)), json)


@importing.command()
def pacemaker(
    cib: Annotated[Path, typer.Argument(metavar="CIB")],
    domains: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="Copies of the XML files that VirtualDomain names.  [default: beside the CIB]",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Read the output of `cibadmin --query`. What has no equivalent is named in a warning."""
    from reberth.services.importers.pacemaker.convert import convert

    _print(convert(cib, domains), json)


def _print(imported: Imported, json: bool) -> None:
    spec = imported.spec
    if json:
        output.document(write.document(spec))
    else:
        output.text(write.toml(spec))
    for warning in imported.warnings:
        output.warn(warning)
    sizes = {"host": len(spec.hosts), "resource": len(spec.resources), "rule": len(spec.rules)}
    output.note("Imported " + ", ".join(counted(size, noun) for noun, size in sizes.items()) + ".")
