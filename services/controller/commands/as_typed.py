"""A command as the log tells of it."""

from reberth.events import commands
from reberth.events.commands import Command
from reberth.events.support.text import counted, timestamp

_WORDS = ("name", "resource", "resources", "host", "hosts", "plan", "to")
_FLAGS = (
    "prune",
    "partial",
    "allow_restart",
    "stop_pinned",
    "stay",
    "drill",
    "disable_autostart",
    "as_is",
    "all",
    "force",
)
_LONGEST = 500
_LONGEST_NAME = 128
_MOST_NAMES = 50


def as_typed(command: Command) -> str:
    words = [_verb(command), *_arguments(command)]
    words += [f"--tenant {tenant}" for tenant in _named(command, "tenant")]
    words += [f"--{flag.replace('_', '-')}" for flag in _FLAGS if getattr(command, flag, False)]
    return " ".join(words)[:_LONGEST]


def _verb(command: Command) -> str:
    if isinstance(command, commands.ReportFailure | commands.ReportAlive):
        return f"post {command.__struct_config__.tag}"
    return str(command.__struct_config__.tag).replace(".", " ")


def _arguments(command: Command) -> list[str]:
    match command:
        case commands.Apply(pool=pool):
            hosts, resources = len(pool.hosts), len(pool.resources)
            return [f"({counted(hosts, 'host')}, {counted(resources, 'resource')})"]
        case commands.Cleanup(resource=resource, host=host, op=op):
            given = [resource, host and f"--host {host}", op and f"--op {op}"]
            return [word for word in given if word]
        case commands.ExtendLease(name=name, end=float(end)) if 0 < end < 2e11:
            return [name, "--end", timestamp(end)]
        case commands.Protect(domains=domains, host=host, ha=ha):
            given = [*domains, host and f"--host {host}", f"--ha {ha}" * (ha != "restart")]
            return [word for word in given if word]
        case commands.Shutdown(deadline=float(seconds)):
            return ["--deadline", f"{seconds:g}s"]
        case commands.Inspect(hosts=hosts):
            return [f"({counted(len(hosts), 'host')})"]
    return [word for field in _WORDS for word in _named(command, field)]


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def first_few(names: tuple[str, ...]) -> tuple[str, ...]:
    """Of a refused command, whose names nothing has checked."""
    return tuple(shortened(name, _LONGEST_NAME) for name in names[:_MOST_NAMES])


def named_hosts(command: Command) -> tuple[str, ...]:
    return _named(command, "host") + _named(command, "hosts")


def named_resources(command: Command) -> tuple[str, ...]:
    if isinstance(command, commands.Inspect):
        return ()
    return _named(command, "resource") + _named(command, "resources") + _named(command, "domains")


def _named(command: Command, field: str) -> tuple[str, ...]:
    value = getattr(command, field, None)
    if value is None:
        return ()
    return value if isinstance(value, tuple) else (str(value),)
