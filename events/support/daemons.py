"""Logging to stderr, systemd notifications and signal handling, for every daemon."""

import logging
import os
import signal
import socket
import sys
import threading
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor

from reberth.events.errors import BadInput
from reberth.events.support.text import printable

_LEVELS = ("debug", "info", "warning", "error")


def configure(level: str = "info") -> None:
    """Readable on a terminal, JSON otherwise. Libraries' warnings take the same way."""
    level = (os.environ.get("REBERTH_LOG_LEVEL") or level).strip().lower()
    if level not in _LEVELS:
        raise BadInput("bad-log-level", f"the log level is one of {', '.join(_LEVELS)}")
    processors: list[Processor] = [structlog.processors.add_log_level]
    if sys.stderr.isatty():
        # The default formatter of tracebacks shows local variables, and so secrets.
        console = structlog.dev.ConsoleRenderer(
            colors=not os.environ.get("NO_COLOR"), exception_formatter=structlog.dev.plain_traceback
        )
        processors += [structlog.processors.TimeStamper("%H:%M:%S", utc=False), _tamed, console]
    else:
        processors += [
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Relay()], force=True)


def _tamed(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {
        key: printable(value) if isinstance(value, str) else value for key, value in event.items()
    }


class _Stderr:
    """Drops lines on a full disk or a closed pipe. An agent that crashed could be fenced."""

    def msg(self, line: str) -> None:
        with suppress(OSError, ValueError):
            sys.stderr.write(f"{line}\n")

    debug = info = warning = error = exception = critical = msg


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        extra = {"exc_info": record.exc_info} if record.exc_info else {}
        level = min(record.levelno // 10 * 10, logging.CRITICAL)
        structlog.get_logger().log(level, record.getMessage(), source=record.name, **extra)


def notify_systemd(state: str) -> None:
    """Send `READY=1`, `WATCHDOG=1` or the like. Outside systemd it does nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def stop_on_signals() -> threading.Event:
    stop = threading.Event()

    def handle(*_: object) -> None:
        # The interrupted code may hold the event's lock, so another thread has to set it.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    return stop
