"""The commands of docs/adopting.md, read from that page and run on three busy hosts."""

import re
import shlex
from pathlib import Path

import pytest

from reberth.events.redis.inboxes import agents
from tests.lab.pool import bmc_of, running_pool

pytestmark = pytest.mark.lab

PAGE = Path(__file__).parents[2] / "docs/adopting.md"


def commands():
    steps = PAGE.read_text().partition("\n## 2.")[2]
    lines = "".join(re.findall(r"```sh\n(.*?)```", steps, re.S)).replace("kvm", "h").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("reberth ")]


def edit(pool):
    """What the page asks for, and the two settings that the lab needs."""
    path = pool.lab.directory / "pool.toml"
    settings = "[pool]\ntolerate = 1\nunsafe-migration = true\nhost-timeout = 10\n"
    text = re.sub(r"^tolerate = .*\n", "", path.read_text(), flags=re.M)
    text = text.replace("[pool]\n", settings)
    for host in pool.hosts:
        params = ", ".join(f'{key} = "{value}"' for key, value in bmc_of(host)["params"].items())
        fence = f'fence = [{{ agent = "fence_ipmilan", params = {{ {params} }} }}]\n'
        text = text.replace(f"[hosts.{host.name}]\n", f"[hosts.{host.name}]\n{fence}")
    path.write_text(text)


def test_from_running_guests_to_a_tested_failover():
    with running_pool() as pool:
        h1, _, h3 = pool.hosts
        guests = [pool.lab.guest(f"vm{host.number}") for host in pool.hosts]
        for host, guest in zip(pool.hosts, guests, strict=True):
            host.virsh(f"define {guest.file}; start {guest.name}")
        h1.virsh("autostart", "vm1")
        pool.start_daemons("up")
        pool.until(lambda: len(agents(pool.link)) == 3 and pool.led(), "the daemons")

        for command in commands():
            match command:
                case ["adopt", *_]:
                    assert "autostart" in pool.do(*command, "--uri=qemu+tcp://{host}/system").stderr
                    edit(pool)
                case ["doctor"]:
                    ran = pool.do(*command, check=False)
                    assert (ran.returncode, "autostart" in ran.stdout) == (3, True), ran
                case ["undrain", *_]:
                    pool.until(lambda: pool.status().hosts["h3"].boot == 2, "h3 to boot again")
                    pool.await_host(h3, "up")
                    pool.await_calm()
                    pool.do(*command)
                case ["fence", "h1", *_]:
                    for host, guest in zip(pool.hosts, guests, strict=True):
                        pool.await_running(guest, on=host)
                    pool.do(*command)
                case ["apply", *_]:
                    pool.do(*command)
                    for guest in guests:
                        pool.await_running(guest)
                    pool.await_calm()
                case _:
                    pool.do(*command)

        assert pool.status().mode == "armed"
        assert pool.await_running(guests[0], boots=2) is not h1
        h1.power("on")
        pool.await_host(h1, "up")
        assert h1.domains == []
        for guest in guests[1:]:
            guest.await_ticks()
