"""Run an outside program under a deadline that ends everything it started."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from reberth.events.support.text import duration, printable

OUTPUT_LIMIT = 64 * 1024
_CHUNK = 64 * 1024
_GLANCE = 0.05  # Between looks at a program whose daemon keeps its output open.
_REAPING = 5.0  # A process stuck in the kernel outlives SIGKILL.


class Ran(Struct, frozen=True):
    """A program's result. `code` is None if it never ran or was killed at the deadline."""

    code: int | None
    out: str = ""
    err: str = ""
    problem: str = ""  # Why there is no code.
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def complaint(self) -> str:
        """One safe line that says what went wrong."""
        if self.code is None:
            return self.problem
        ending = f"exit code {self.code}" if self.code >= 0 else f"killed by signal {-self.code}"
        said = (self.err.strip() or self.out.strip()).rpartition("\n")[2]
        return f"{printable(said[:300])} ({ending})" if said else ending


def run(
    argv: Sequence[str],
    *,
    timeout: float,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    limit: int = OUTPUT_LIMIT,
    started: Callable[[int], None] | None = None,
) -> Ran:
    """Run `argv` in a process group of its own, and keep the last `limit` bytes of each output.

    `env` is added to ours. `started` gets the group's id before the program gets `stdin`; if it
    raises, the group is killed. A daemon left by a program that ends in time is left alone.
    """
    deadline = time.monotonic() + timeout
    try:
        child = subprocess.Popen(
            argv,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **env} if env else None,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        return Ran(None, problem=f"cannot run {printable(argv[0])}: {cause}")
    try:
        if started:
            started(child.pid)
        out, err = _converse(child, stdin.encode(), deadline, limit)
        code = child.poll()
    finally:
        _finish(child)
    if code is None:
        problem = f"{printable(argv[0])} timed out after {duration(timeout)}"
        return Ran(None, out, err, problem, timed_out=True)
    return Ran(code, out, err)


def _converse(
    child: subprocess.Popen[bytes], text: bytes, deadline: float, limit: int
) -> tuple[str, str]:
    """Feed and read the child until it ends or the deadline passes."""
    out, err, unsent = bytearray(), bytearray(), memoryview(text)
    with selectors.PollSelector() as pipes:
        for pipe, kept in ((child.stdin, None), (child.stdout, out), (child.stderr, err)):
            assert pipe is not None
            os.set_blocking(pipe.fileno(), False)
            wanted = selectors.EVENT_WRITE if kept is None else selectors.EVENT_READ
            pipes.register(pipe, wanted, (pipe, kept))
        while pipes.get_map() and (left := deadline - time.monotonic()) > 0:
            ended = child.poll() is not None
            for key, _ in pipes.select(0 if ended else min(left, _GLANCE)):
                pipe, kept = key.data
                if kept is None:
                    more = bool(unsent := _feed(key.fd, unsent))
                else:
                    more = bool(chunk := os.read(key.fd, 16 * _CHUNK))
                    kept += chunk
                    del kept[:-limit]
                if not more:
                    pipes.unregister(pipe)
                    pipe.close()
            if ended:
                break
    with suppress(subprocess.TimeoutExpired):
        child.wait(max(0, deadline - time.monotonic()))
    return out.decode(errors="backslashreplace"), err.decode(errors="backslashreplace")


def _feed(fd: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(fd, unsent[:_CHUNK]) :]
    except BrokenPipeError:  # It does not want the rest.
        return unsent[:0]


def _finish(child: subprocess.Popen[bytes]) -> None:
    if child.returncode is None:  # Not reaped, so the group's id is still ours.
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_REAPING)
    for pipe in filter(None, (child.stdin, child.stdout, child.stderr)):
        pipe.close()
