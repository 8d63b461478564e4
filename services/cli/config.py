"""The config file: defaults for flags, which the environment and then the flags override."""

from pathlib import Path
from typing import Any

from typer._click import Command, Context, Parameter
from typer.core import TyperGroup, TyperOption

from reberth.events.errors import BadInput
from reberth.events.words import suggestion
from reberth.services.cli.table import DAEMONS

DEFAULT_PATH = Path("/etc/reberth/reberth.toml")
SHARED = ("redis", "prefix")
MOST_BYTES = 1024**2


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
    path = Path(given or DEFAULT_PATH)
    try:
        ctx.default_map = _defaults(_read(path), ctx.command)
    except ValueError as problem:
        raise BadInput("bad-config", f"{path}: {problem}") from None


def _read(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise ValueError("a config file is at most 1 MiB")
        utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        return tomllib.loads(
            "\n".join(data.decode("utf-16" if utf16 else "utf-8-sig").splitlines())
        )
    except OSError as error:
        raise ValueError(error.strerror) from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _defaults(document: dict[str, Any], command: Command) -> dict[str, Any]:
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
