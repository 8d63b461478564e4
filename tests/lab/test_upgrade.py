"""A pool that 0.1.0 runs is upgraded as the changelog says, and no guest notices."""

import json

import pytest

from reberth.events.facts import HostLost
from reberth.services.supervisor.children import reberth
from tests import released
from tests.lab.pool import REDIS, running_pool, start_agent

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.timeout(1200)]


def test_one_host_at_a_time_with_no_guest_restarted(tmp_path):
    old = {"PYTHONPATH": str(released.unpack(tmp_path))}
    with running_pool() as pool:
        lab, (h1, h2, h3) = pool.lab, pool.hosts
        guests = [pool.guest(f"vm{host.number}", host) for host in pool.hosts]
        new, lab.env = lab.env, lab.env | old
        assert pool.do("init", "--help", check=False).returncode == 2  # It is the old one.
        for role in ("controller", "worker"):
            pool.start_daemon(role)
        for host in pool.hosts:
            host.start_agent(
                ["env", f"PYTHONPATH={tmp_path}", f"REBERTH_REDIS={REDIS}", *reberth()]
            )
        pool.apply()
        for host, guest in zip(pool.hosts, guests, strict=True):
            guest.await_ticks()
            assert (host.runs(guest), host.defines(guest)) == (True, False)

        lab.env = new
        for role in ("controller", "worker"):
            pool.stop_daemon(role)
        for role in ("controller", "worker"):
            pool.start_daemon(role)
        pool.until(lambda: not json.loads(pool.do("status", "--json").stdout)["alerts"], "calm")
        for host, guest in zip(pool.hosts, guests, strict=True):
            host.signal("/run/agent.pid", "TERM")
            host.run("flock", "/var/lib/reberth/stamp.json", "true")
            start_agent(host)
            pool.until(lambda h=host, g=guest: h.defines(g), f"the new agent of {host.name}")
            pool.await_running(guest, on=host)
            if host is h1:  # Between an old agent and a new one, and back.
                for to in (h1, h2):
                    pool.do("migrate", guests[1].name, to.name)
                    pool.await_running(guests[1], on=to)

        assert not pool.events(HostLost)
        assert pool.fail_over(guests[2], h3, boots=2) is not h3
        for guest in guests[:2]:
            guest.await_ticks()
        pool.do("verify")
