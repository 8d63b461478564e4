"""The commands of docs/getting-started.md, read from that page and run on three whole machines."""

import re
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import lab as small_lab
from tests.machines import bmc
from tests.machines.machines import PATIENCE, PROJECT, Machines
from tests.machines.packaged import PACKAGES, await_status, build_package
from tests.waiting import until

pytestmark = [pytest.mark.machines, pytest.mark.timeout(3 * 3600)]

PAGE = (PROJECT / "docs/getting-started.md").read_text()
HOSTS = ("kvm1", "kvm2", "kvm3")


class Guest:
    """It counts on its serial port, into one file for all hosts."""

    def __init__(self, lab):
        self._serial = lab.shared / "vm.serial"
        assemble = ["as", "--32", "-o", "guest.o", small_lab.HERE / "guest.s"]
        for command in (assemble, ["objcopy", "-O", "binary", "-j", ".text", "guest.o", "vm.img"]):
            subprocess.run(command, cwd=lab.shared, check=True)
        disk = lab.shared / "vm.img"
        disk.write_bytes(disk.read_bytes().ljust(2**20, b"\0"))
        xml = small_lab.DOMAIN.format(name="vm", uuid=uuid.uuid4(), path="/lab/vm", ballast="")
        # libvirt migrates no guest that writes to /lab, which it does not know to be shared.
        (lab.shared / "vm.xml").write_text(xml.replace("<shareable/>", "<readonly/>"))

    def await_counting(self, boots):
        before = sum(self._lives())

        def counting():
            lives = self._lives()
            assert len(lives) <= boots, f"it was started {len(lives)} times"
            return len(lives) == boots and sum(lives) > before + 3

        until(counting, f"boot {boots} of the guest", 2 * PATIENCE)

    def _lives(self):
        return small_lab.lives_in(self._serial.read_text() if self._serial.exists() else "")


def commands(step):
    section = PAGE.partition(f"\n## {step}.")[2].partition("\n## ")[0]
    return "".join(re.findall(r"```sh\n(.*?)```", section, re.S)).splitlines()


def typed(machine, command):
    """The password stands in for an answer at the prompt."""
    ran = machine.run(f"cd /lab && BMC_PASSWORD={small_lab.BMC_PASSWORD} {command}", timeout=1800)
    print(f"{machine.name}# {command}\n{ran.stderr}{ran.stdout}")
    return ran.stdout


def follow_the_page(lab):
    first, *others = lab.machines
    assert len(commands(1) + commands(3)) <= 5
    assert len(commands(2)) <= 2
    with ThreadPoolExecutor() as together:
        installing = [together.submit(typed, each, commands(2)[0]) for each in others]
        tokens = [typed(first, command) for command in commands(1)][-1].split()
    for machine, token, installed in zip(others, tokens, installing, strict=True):
        installed.result()
        typed(machine, commands(2)[1].replace("TOKEN", token))
    (devices,) = re.findall(r"```toml\n(.*?)```", PAGE, re.S)
    for machine in lab.machines:
        devices = devices.replace(f'ip = "bmc{machine.number}"', bmc.params(machine))
    (lab.shared / "fence.toml").write_text(devices)
    for command in commands(3):
        typed(first, command)


def await_whole(machine):
    def whole(status):
        up = all(host["state"] == "up" for host in status["hosts"].values())
        return up and status["resources"]["vm"]["state"] == "running" and not status["alerts"]

    return await_status(machine, whole, "a pool with no alert")["resources"]["vm"]["host"]


def cut_each_and_then_all(lab, guest, boots):
    for machine in lab.machines:
        if await_whole(machine) != machine.name:
            typed(machine, f"reberth migrate vm {machine.name}")
        guest.await_counting(boots)
        machine.power_off()
        guest.await_counting(boots := boots + 1)
        machine.power_on()
    await_whole(lab["kvm1"])
    for machine in lab.machines:
        machine.power_off()
    for machine in lab.machines:
        machine.power_on(wait=False)
    guest.await_counting(boots + 1)
    for machine in lab.machines:
        machine.await_boot()
    return boots + 1


def roll_with_reboots(lab):
    first, rolled = lab["kvm1"], [lab["kvm2"], lab["kvm3"]]
    await_whole(first)
    before = [machine.boot_id for machine in rolled]
    for machine in rolled:
        machine.spawn(f"until [ -e /lab/reboot-{machine.name} ]; do sleep 1; done; reboot")
    typed(first, "reberth roll --hosts kvm2,kvm3 --reboots --exec 'touch reboot-$REBERTH_HOST'")
    assert {*before}.isdisjoint(machine.boot_id for machine in rolled)


def purge(lab):
    home = lab[await_whole(lab["kvm1"])]
    for machine in sorted(lab.machines, key=lambda each: each is not home):
        typed(machine, "apt purge --yes reberth")
        left = "find /etc /usr/lib /var/lib -name '*reberth*' -o -lname '*reberth*'"
        assert machine.run(left).stdout == ""
    return home


def test_from_the_package_to_a_guest_that_outlives_every_power_cut_and_back():
    machines = Machines(*HOSTS, memory=2048, packages=PACKAGES, slowdown=4)
    with machines as lab, bmc.controllers(lab) as fenced:
        build_package(lab.shared)
        guest = Guest(lab)
        lab["kvm1"].run("virsh define /lab/vm.xml && virsh start vm && virsh autostart vm")
        follow_the_page(lab)
        guest.await_counting(boots=1)
        await_whole(lab["kvm1"])
        typed(lab["kvm2"], "reberth doctor")

        boots = cut_each_and_then_all(lab, guest, 1)
        roll_with_reboots(lab)
        typed(lab["kvm2"], "apt install --reinstall --yes ./reberth_*.deb")
        home = purge(lab)
        guest.await_counting(boots)
        assert "vm" in home.run("virsh list --name --autostart --persistent").stdout
        # `destroy` alone would not wait for libvirtd to take the guest back.
        home.run("systemctl restart libvirtd && virsh suspend vm && virsh resume vm")
        home.run("virsh destroy vm && virsh start vm")
        guest.await_counting(boots + 1)
        assert fenced == []
