"""The story of docs/getting-started.md with --no-install, and the power cuts after it."""

import gzip
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from reberth.events.commands import AddRule
from reberth.events.spec import RuleSpec
from reberth.services.membership import backups
from reberth.services.supervisor.children import reberth
from tests.membership.site import PASSWORD, descendants

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]

HOSTS = ("h1", "h2", "h3")


@pytest.fixture
def three(site):
    for name in HOSTS:
        site.add(name)
    site.apply(HOSTS, {"db": "h1"})
    site.await_running("db", starts=1)
    return site


def acknowledge(site, name):
    """A command that is stored, and perhaps not yet carried out."""
    rule = RuleSpec("location", ("db",), enabled=False, options={"hosts": ["h1"]})
    site.until(lambda: site.client.post([AddRule(id=name, name=name, rule=rule)]), "a receipt")


def await_rules(site, *names):
    site.until(lambda: site.client.board.rules().keys() == {*names}, "every acknowledged command")


def test_the_guest_outlives_each_host_and_then_all_three(three):
    site, starts = three, 1
    assert site.primary() is site.leader() is site["h1"]
    for name in HOSTS:
        if site.await_running("db", starts).name != name:
            site.anywhere.do("migrate", "db", name, "--allow-restart")
            starts += 1
            assert site.await_running("db", starts) is site[name]
        site.await_servers(*HOSTS)
        acknowledge(site, name)
        site[name].power_off()
        starts += 1
        assert site.await_running("db", starts) is not site[name]
        site[name].power_on()
        site.await_calm()

    site.await_servers(*HOSTS)
    acknowledge(site, "all")
    for name in HOSTS:
        site[name].power_off()
    for name in HOSTS:
        site[name].power_on()
    site.await_running("db", starts + 1)
    await_rules(site, *HOSTS, "all")
    site.until(lambda: not site.alerts(), "every alert to end")
    site["h3"].do("verify")
    assert PASSWORD not in site["h2"].run("log", "export").stdout


def test_a_stale_or_empty_server_never_wins_and_a_backup_outlives_them_all(three):
    site = three
    h1, h2, h3 = (site[name] for name in HOSTS)
    site.await_servers(*HOSTS)

    # Only h1 and h2 have this, and h1 stays dark after the cut.
    h3.power_off()
    acknowledge(site, "missed")
    await_rules(site, "missed")
    h1.power_off()
    h2.power_off()
    h3.power_on()
    h2.power_on()
    site.await_running("db", starts=2)
    assert site.primary() is h2
    await_rules(site, "missed")

    h1.power_on()
    site.await_servers(*HOSTS)
    h2.bury()
    shutil.rmtree(h2.files.redis)
    h2.power_on()
    site.until(lambda: site.primary() is not h2, "another primary")
    site.await_servers(*HOSTS)
    await_rules(site, "missed")

    def backed_up():
        return b"missed" in gzip.decompress(backups.listed(h2.files.backups)[-1].read_bytes())

    site.until(backed_up, "a backup")
    assert h2.refusal("rebuild") == "not-empty"
    for machine in (h1, h2, h3):
        machine.bury()
    for machine in (h1, h2, h3):
        shutil.rmtree(machine.files.redis)
        machine.power_on()
    site.until(lambda: "log-lost" in site.alerts(), "the loss to be noticed")
    starts = len(site.starts("db"))
    assert h2.do("rebuild")["events"]
    site.await_running("db", starts + 1)
    await_rules(site, "missed")
    site.await_calm()


def test_a_drain_waits_for_a_host_that_is_slow_to_report_to_the_new_primary(three):
    site = three
    site.await_servers(*HOSTS)
    primary = site.primary()
    slow = next(site[name] for name in HOSTS if site[name] is not primary)
    if primary is not site["h1"]:
        primary.do("migrate", "db", primary.name, "--allow-restart")
    agent = next(
        pid
        for pid in descendants(slow.node.pid)
        if b"\0agent\0" in Path(f"/proc/{pid}/cmdline").read_bytes()
    )
    drain = reberth("drain", primary.name, "--allow-restart")
    env = os.environ | {"REBERTH_DATA": str(primary.data)}
    with subprocess.Popen(drain, env=env, stderr=subprocess.PIPE, text=True) as draining:
        try:
            assert any("moving the Redis primary" in line for line in draining.stderr)
            os.kill(agent, signal.SIGSTOP)
            assert any("waiting for every host" in line for line in draining.stderr)
        finally:
            os.kill(agent, signal.SIGCONT)
        said = draining.stderr.read()
    assert draining.returncode == 0, said
    assert site.client.board.resource("db").host != primary.name
