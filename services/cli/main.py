"""The entry point. Whatever goes wrong ends here, as one message and an exit code."""

import gc
import os
import sys
from collections.abc import Sequence

import typer

from reberth.events.errors import BadInput, ReberthError
from reberth.services.cli.app import parser
from reberth.services.cli.display import output

INTERRUPTED = 130


def main() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Whoever started us had closed it.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    # Collecting while importing, and once more at exit, would take a quarter of a short command.
    gc.set_threshold(20_000)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def run(argv: Sequence[str]) -> int:
    try:
        code = _run(argv)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wanted. Keep Python's own last flush from complaining.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return code


def _run(argv: Sequence[str]) -> int:
    try:
        code = parser().main(argv, "reberth", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except Exception as raised:
        error = readable(raised)
        if error is None:
            raise
        if "--json" in argv:
            output.document(output.error_document(error))
        else:
            output.error(error)
        return error.exit_code
    return code if isinstance(code, int) else 0


def readable(error: Exception) -> ReberthError | None:
    """The error as an operator should read it; None for a bug, which keeps its traceback."""
    if isinstance(error, ReberthError):
        return error
    if isinstance(error, typer.TyperException):
        return BadInput("usage", _misuse(error))
    if isinstance(error, UnicodeEncodeError) and error.encoding == "utf-8":
        return BadInput("bad-encoding", "an argument is not valid UTF-8")
    if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
        place = f"{error.filename}: " if error.filename else ""
        return ReberthError("system", f"{place}{error.strerror or error}")
    if (redis := sys.modules.get("redis")) and isinstance(error, redis.RedisError):
        return ReberthError("redis", f"Redis: {error}")
    return None


def _misuse(error: typer.TyperException) -> str:
    message = error.format_message().strip().removesuffix(".")
    if (context := getattr(error, "ctx", None)) is None:
        return message
    if message == "Missing command":
        message = f"name one of its commands: {', '.join(context.command.commands)}"
    elif context.parent is None and message.startswith("No such option"):
        message = f"{message.partition(' (')[0]}; a command's flags go after the command"
    return f"{message}{'' if message.endswith('?') else '.'} See `{context.command_path} --help`."


if __name__ == "__main__":
    main()
