"""The two ways into a machine that need no network: its QEMU's monitor, and qemu-ga inside it.

Silence and a broken connection are both an `OSError`.
"""

import json
import secrets
import socket
import subprocess
import threading
import time
from base64 import b64decode, b64encode
from collections import defaultdict
from contextlib import closing, suppress

_SILENCE = 30
_turns = defaultdict(threading.Lock)  # Each socket serves one client at a time.


class _Channel:
    def __init__(self, path, timeout):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout)
            connection.connect(str(path))
            self.stream = connection.makefile("rwb")

    def close(self):
        with suppress(OSError):
            self.stream.close()

    def send(self, command, arguments, before=b""):
        self.stream.write(
            before + json.dumps({"execute": command, "arguments": arguments}).encode()
        )
        self.stream.flush()

    def line(self):
        if not (line := self.stream.readline()):
            raise ConnectionError("the machine has gone")
        return line

    def ask(self, command, arguments):
        self.send(command, arguments)
        while "return" not in (answer := json.loads(self.line())):
            if "error" in answer:
                raise ConnectionError(f"{command}: {answer['error']['desc']}")
        return answer["return"]


def monitor(path, command, arguments):
    with _turns[path], closing(_Channel(path, _SILENCE)) as channel:
        channel.ask("qmp_capabilities", {})
        return channel.ask(command, arguments)


def listen(path, name, times):
    """Add the time of each event of that name to `times`, for as long as that QEMU lives."""
    channel = _Channel(path, None)
    channel.ask("qmp_capabilities", {})

    def follow():
        with closing(channel), suppress(OSError):
            for event in map(json.loads, channel.stream):
                if event.get("event") == name:
                    stamp = event["timestamp"]
                    times.append(stamp["seconds"] + stamp["microseconds"] / 1e6)

    (thread := threading.Thread(target=follow, daemon=True)).start()
    return thread


def execute(path, script, stdin, timeout):
    deadline, silence = time.monotonic() + timeout, min(timeout, _SILENCE)
    request = {
        "path": "/bin/sh",
        "arg": ["-c", f"export HOME=/root LC_ALL=C.UTF-8; {script}"],
        "input-data": b64encode(stdin.encode()).decode(),
        "capture-output": True,
    }
    if not stdin:
        del request["input-data"]
    process = _ask_agent(path, "guest-exec", request, silence)
    pause = 0.05
    while not (status := _ask_agent(path, "guest-exec-status", process, silence))["exited"]:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{script!r} still runs after {timeout} s")
        time.sleep(pause := min(pause * 1.3, 1))
    out, err = (
        b64decode(status.get(f"{stream}-data", "")).decode(errors="replace")
        for stream in ("out", "err")
    )
    code = status["exitcode"] if "exitcode" in status else -status["signal"]
    return subprocess.CompletedProcess(script, code, out, err)


def _ask_agent(path, command, arguments, timeout):
    with _turns[path], closing(_Channel(path, timeout)) as channel:
        # The byte ends any half request. Answers meant for earlier clients come before the token.
        token = secrets.randbits(48)
        channel.send("guest-sync", {"id": token}, before=b"\xff")
        while str(token).encode() not in channel.line():
            pass
        return channel.ask(command, arguments)
