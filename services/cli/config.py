"""The config file: defaults for flags, which the environment and then the flags override."""

from pathlib import Path
from typing import Any

from typer.core import TyperGroup, TyperOption

from reberth.events.errors import BadInput
from reberth.events.support.text import suggestion
from reberth.services.cli.click_types import Command, Context, Parameter
from reberth.services.cli.command_table import DAEMONS

DEFAULT_PATH = Path("/etc/reberth/reberth.toml")
SHARED = ("redis", "prefix")


def offer(command: Command) -> None:
    """Give `--config` to a command that talks to the server, and to such subcommands."""
    if any(param.name == "redis" for param in command.params):
        option = TyperOption(
            param_decls=["--config"],
            metavar="FILE",
            envvar="REBERTH_CONFIG",
            is_eager=True,
            expose_value=False,
            callback=_use,
            help=f"Defaults for these flags.  [default: {DEFAULT_PATH}]",
        )
        command.params.append(option)
    if isinstance(command, TyperGroup):
        for subcommand in command.commands.values():
            offer(subcommand)


def _use(ctx: Context, _: Parameter, given: str | None) -> None:
    if ctx.resilient_parsing or ctx.obj is not None or not (given or DEFAULT_PATH.exists()):
        return
    from reberth.services.poolfile import source

    path = Path(given or DEFAULT_PATH)
    document = source.decode(source.read_text(path, most_mib=1), str(path))
    try:
        ctx.default_map = _defaults(document, ctx.command)
    except ValueError as problem:
        raise BadInput("bad-config", f"{path}: {problem}") from None


def _defaults(document: object, command: Command) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise ValueError("expected a table of keys and values")
    known = (*SHARED, *DAEMONS)
    for key, value in document.items():
        if key not in known:
            raise ValueError(f"unknown key {key}{suggestion(key, known)}")
        if key in DAEMONS and not isinstance(value, dict):
            raise ValueError(f"{key} must be a table, written [{key}]")
    flags = {opt.removeprefix("--"): param for param in command.params for opt in param.opts}
    wanted = {key: document[key] for key in SHARED if key in document and key in flags}
    defaults = {}
    for key, value in (wanted | document.get(command.name or "", {})).items():
        param = flags.get(key.replace("_", "-"))
        if param is None or param.name is None:
            raise ValueError(f"unknown key {key} in [{command.name}]{suggestion(key, flags)}")
        defaults[param.name] = _as_typed(key, value, param.multiple)
    return defaults


def _as_typed(key: str, value: object, repeatable: bool) -> str | list[str]:
    """The value as it would be typed after its flag, so that the flag's own checks apply."""
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | int | float) for item in items):
        raise ValueError(f"{key} must be text, a number, true or false")
    words = [str(item) for item in items]
    return words if repeatable else ",".join(words)
