import json
import os
import pty
import socket
import subprocess
import sys

from reberth.events.support.daemons import notify_systemd

SPEAK = """
import logging, structlog
from reberth.events.support import daemons
daemons.configure()
structlog.get_logger().debug("unsaid")
structlog.get_logger().info("ours \\x1b[2J", host="h1")
logging.getLogger("library").warning("theirs")
print("survived")
"""


def speak(stderr):
    ran = subprocess.run([sys.executable, "-c", SPEAK], stdout=subprocess.PIPE, stderr=stderr)
    assert ran.stdout == b"survived\n"
    return ran.stderr


def test_the_log_is_json_unless_on_a_terminal():
    lines = [json.loads(line) for line in speak(subprocess.PIPE).splitlines()]
    assert [(each["level"], each["event"]) for each in lines] == [
        ("info", "ours \x1b[2J"),
        ("warning", "theirs"),
    ]


def test_on_a_terminal_text_stays_text():
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", buffering=0) as screen, os.fdopen(theirs, "wb") as terminal:
        speak(terminal)
        assert b"ours \\x1b[2J" in screen.readline()


def test_a_log_that_cannot_be_written_stops_nothing():
    with open("/dev/full", "wb") as full:
        speak(full)


def test_systemd_is_told(monkeypatch):
    name = f"reberth-test-{os.urandom(8).hex()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    notify_systemd("nobody listens yet")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        notify_systemd("READY=1")
        assert systemd.recv(64) == b"READY=1"
