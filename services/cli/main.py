"""The entry point. Whatever goes wrong ends here, as one message and an exit code."""

import os
import sys
from collections.abc import Sequence

import typer

from reberth.events.errors import BadInput, ReberthError
from reberth.services.cli import output
from reberth.services.cli.app import parser

INTERRUPTED = 130


def main() -> None:
    sys.exit(run(sys.argv[1:]))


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
        context = getattr(error, "ctx", None)
        hint = f" See `{context.command_path} --help`." if context else ""
        message = error.format_message().strip()
        return BadInput("usage", message + ("" if message[-1:] in ".?)" else ".") + hint)
    if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
        place = f"{error.filename}: " if error.filename else ""
        return ReberthError("system", f"{place}{error.strerror or error}")
    if (redis := sys.modules.get("redis")) and isinstance(error, redis.RedisError):
        return ReberthError("redis", f"Redis: {error}")
    return None


if __name__ == "__main__":
    main()
