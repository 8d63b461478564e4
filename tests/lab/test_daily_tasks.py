"""The commands of docs/daily-tasks.md, read from that page and run on two Linux guests."""

import json
import os
import pty
import re
import select
import shlex
import subprocess
from pathlib import Path

import pytest

from reberth.events import facts
from reberth.services.api import metrics
from reberth.services.supervisor.children import reberth
from tests.lab.lab import PATIENCE
from tests.lab.linux import LinuxGuest

pytestmark = pytest.mark.lab

PAGE = Path(__file__).parents[2] / "docs/daily-tasks.md"


class Reader:
    """Types the page's commands in order. The test says which it expects, and checks between."""

    def __init__(self, pool):
        self._pool, shared = pool, pool.lab.directory / "shared"
        page = PAGE.read_text().replace("kvm", "h").replace("/srv/vms", str(shared))
        (shared / "backup.xml").write_text(re.search(r"```xml\n(.*?)```", page, re.S)[1])
        self.left = "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines()

    def next(self, beginning):
        assert self.left[0].startswith(beginning)
        return shlex.split(self.left.pop(0))

    def run(self, *beginnings):
        """The guest is on h1 whenever the page uses virsh. Returns what the last one printed."""
        for program, *rest in map(self.next, beginnings):
            on_h1 = self._pool.hosts[0].run
            ran = self._pool.do(*rest) if program == "reberth" else on_h1(program, *rest)
        return ran.stdout


def with_a_console(guest):
    """What it prints still goes to the file that the lab checks."""
    serial = re.search(r"<serial type='file'><source path='(.*?)' append='on'/>", guest.xml)
    guest.rewrite(serial[0], f"<serial type='pty'><log file='{serial[1]}' append='on'/>")
    return guest


def watch_console(pool, arguments, until):
    """Returns the exit code after Ctrl-]."""
    screen, line = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), line)
    console = subprocess.Popen(pool.lab.argv(*reberth(*arguments)), env=pool.lab.env, **streams)
    os.close(line)
    try:
        shown = b""
        while until not in shown:
            assert select.select([screen], [], [], PATIENCE)[0], shown
            shown += os.read(screen, 4096)
        os.write(screen, b"\x1d")
        return console.wait(PATIENCE)
    finally:
        os.close(screen)
        console.kill()
        console.wait()


def test_a_month(pool):
    (h1, h2), page = pool.hosts, Reader(pool)
    app, db = with_a_console(LinuxGuest(pool.lab, "app")), LinuxGuest(pool.lab, "db")
    h2.virsh("define", db.file)

    def unprotected():
        return [(each.domain, each.host) for each in pool.status().unprotected]

    page.run("virsh define", "virsh start")
    pool.until(lambda: unprotected() == [("app", "h1"), ("db", "h2")], "both to be listed")
    assert "app" in page.run("reberth status")
    assert json.loads(pool.do("why", "app", "--json").stdout)["hosts"] == {"h1": "running"}
    warned = [each["subject"] for each in pool.findings() if each["code"] == "unprotected"]
    assert warned == ["h1", "h2"]
    assert b'{domain="db",host="h2",state="shut-off"} 1' in metrics.scrape(pool._client)
    adopted = json.loads(pool.do("adopt", "--json").stdout)["resources"]
    assert (adopted["app"].get("state"), adopted["db"]["state"]) == (None, "stopped")
    page.run("reberth protect")
    assert "start app on h2" in page.run("reberth plan fail")
    pool.do("protect", "--all")
    pool.do("start", "--all")
    pool.await_running(app, on=h1)
    pool.await_running(db, on=h2)

    page.run("virsh setmaxmem", "virsh setmem", "reberth restart")
    pool.await_running(app, on=h1, boots=2)
    pool.await_resource(app, memory=256)

    page.run("virsh snapshot-create-as")
    overlay = h1.disks_of(app)["vda"]
    pool.await_learnt(app, overlay.name)

    synced = app.lives[-1]
    page.run("virsh backup-begin", "reberth drain")
    pool.until(lambda: "backup" in pool.do("status").stdout, "status to name the backup")
    page.run("qemu-img convert")
    assert h1.runs(app)
    assert int((overlay.parent / "app-backup.img").read_bytes()[:16].partition(b"\n")[0]) >= synced
    page.run("virsh domjobabort")
    pool.await_running(app, on=h2, boots=2)
    pool.await_calm()
    page.run("reberth undrain")
    pool.await_running(app, on=h1, boots=2)

    page.run("reberth rename")
    app.name = "shop"
    assert "192 MiB -> 256 MiB" in page.run("reberth log")
    assert watch_console(pool, page.next("reberth console")[1:], until=b"synced") == 0
    pool.await_running(app, on=h1, boots=2)

    page.run("reberth shutdown")
    assert h1.domains == h2.domains == []
    for state in ("off", "on"):
        for host in pool.hosts:
            host.power(state)
    page.run("reberth startup")
    pool.await_running(app, on=h1, boots=3)
    pool.await_running(db, on=h2, boots=2)
    assert (h1.disks_of(app)["vda"], h1.snapshots_of(app)) == (overlay, {"before-upgrade"})

    page.run("reberth stop", "reberth remove")
    pool.until(lambda: unprotected() == [("app", "h1")], "app to be an ordinary domain")
    page.run("virsh undefine")
    pool.until(lambda: not unprotected(), "app to be gone")
    assert (page.left, pool.events(facts.FenceOrdered), pool.events(facts.OpFailed)) == ([], [], [])
    pool.do("verify")
