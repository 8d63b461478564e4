"""An IPMI controller for each whole machine, which the real fence_ipmilan can talk to."""

import threading
from contextlib import contextmanager

from tests import needs
from tests.lab.lab import BMC_PASSWORD, LAN_CONF, SIM_EMU
from tests.machines.machines import SWITCH, address

# ipmi_sim runs this as `SCRIPT chassis hN get power`, or with `set power 0` or `set power 1`.
CHASSIS = """#!/bin/sh
cd "$(dirname "$0")"
case $3 in
get) [ -e on ] && echo power:1 || echo power:0 ;;
set) echo "$5" >wanted.new && mv wanted.new wanted ;;
esac
"""


def params(machine):
    """What a pool file needs besides the user and the password."""
    return f'ip = "{address(SWITCH)}", ipport = "962{machine.number}", cipher = "3"'


@contextmanager
def controllers(lab):
    """Yields the names of the machines that were switched off through them."""
    switched_off, done = [], threading.Event()
    for machine in lab.machines:
        folder, script = machine.directory, machine.directory / "chassis"
        script.write_text(CHASSIS)
        script.chmod(0o755)
        lan = LAN_CONF.format(n=machine.number, machines=script, password=BMC_PASSWORD)
        (folder / "lan.conf").write_text(lan.replace("127.0.0.1", address(SWITCH)))
        (folder / "sim.emu").write_text(SIM_EMU)
        files = ["-c", folder / "lan.conf", "-f", folder / "sim.emu", "-s", folder]
        lab.spawn(f"{machine.name}-bmc", needs.program("ipmi_sim"), "-n", *files)

    def follow(machine):
        wanted, on = machine.directory / "wanted", machine.directory / "on"
        while not done.wait(0.05):
            if wanted.exists():
                power = wanted.read_text().strip() == "1"
                wanted.unlink()
                if machine.powered and not power:
                    switched_off.append(machine.name)
                    machine.power_off()
                elif power and not machine.powered:
                    machine.power_on(wait=False)
            if machine.powered:
                on.touch()
            else:
                on.unlink(missing_ok=True)

    threads = [threading.Thread(target=follow, args=[each]) for each in lab.machines]
    for thread in threads:
        thread.start()
    try:
        yield switched_off
    finally:
        done.set()
        for thread in threads:
            thread.join()
