"""A real Linux guest that counts on its disks, and the check that it lost nothing."""

import re
import shutil
import subprocess
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from tests import needs
from tests.lab.lab import HERE, PATIENCE, BaseGuest
from tests.waiting import until

LINE = re.compile(r"([0-9a-f]{8}) (\d+) (boot|found|synced|storing|stored|failed)((?: [\w=]+)*)")
BLANK = {"uefi": "blank", "tpm": "blank"}

# The kernel's options spare it work that is slow under emulation, and checks of the host's speed.
DOMAIN = """<domain type='qemu'>
  <name>{name}</name>
  <uuid>{uuid}</uuid>
  <memory unit='MiB'>192</memory>
  <os{firmware}>
    <type arch='x86_64' machine='pc'>hvm</type>
    <kernel>{built}/vmlinuz</kernel>
    <initrd>{built}/initrd</initrd>
    <cmdline>quiet no_timer_check cryptomgr.notests mitigations=off init_on_alloc=0</cmdline>
  </os>
  <features><acpi/></features>
  <devices>
    <emulator>{emulator}</emulator>
    <disk type='file' device='disk'>
      <driver name='qemu' type='qcow2' cache='none'/>
      <source file='{disk}'/>
      <target dev='vda' bus='virtio'/>
      <serial>root</serial>
    </disk>
    <serial type='file'><source path='{serial}' append='on'/></serial>
    <controller type='usb' model='none'/>
    <memballoon model='none'/>{tpm}
  </devices>
</domain>
"""
TPM = "\n    <tpm model='tpm-tis'><backend type='emulator' version='2.0'/></tpm>"


@dataclass
class Life:
    """One boot, however many hosts it moved through."""

    boot: str
    found: dict[str, str]
    lines: int = 0
    synced: dict[str, int] = field(default_factory=dict)
    stored: list[str] = field(default_factory=list)


def lives_in(text, unplugged=()):
    """Each boot of a guest. Fails if it ran twice, or found less than it had synced or stored.

    All copies print to one file. A second boot shows as a line from an older one, and a second
    copy of one boot as a line number out of turn. Only `unplugged` disks may be missing at a boot.
    """
    lives, synced, firmware = [], {}, {"blank"}
    for line, following in pairwise(text.split("\n")[:-1]):
        # A boot begins with a line break, which may end a torn line. Firmware prints here too.
        if re.match(r"[0-9a-f]{8} 1 boot", following) or not re.match(r"[0-9a-f]{8} ", line):
            continue
        match = LINE.fullmatch(line)
        assert match, f"it ran twice: it printed {line!r}"
        boot, number, verb, words = match[1], int(match[2]), match[3], match[4].split()
        values = dict(word.split("=") for word in words if "=" in word)
        if verb == "boot":
            lives.append(Life(boot, values))
            missing = synced.keys() - values.keys() - set(unplugged)
            assert not missing, f"it lost data: boot {len(lives)} lacks the disks {missing}"
        life = lives[-1]
        life.lines += 1
        assert (boot, number) == (life.boot, life.lines), f"it ran twice: {line!r} is out of turn"
        assert verb != "failed", f"it could not write to {words[0]}"
        if verb == "storing":  # A power cut now may leave either value.
            firmware.add(words[0])
        elif verb == "stored":
            firmware = {words[0]}
            life.stored.append(words[0])
        for name, value in values.items():
            if name in BLANK:
                assert value in firmware, f"it lost data: {name} holds {value}, not {firmware}"
            elif verb == "synced":
                synced[name] = life.synced[name] = int(value)
            else:
                last = synced.get(name, 0)
                assert int(value) >= last, f"it lost data: {name} holds {value}, not {last}"
    return lives


def build():
    ran = subprocess.run([HERE / "linux-guest.sh"], stdout=subprocess.PIPE, text=True)
    if ran.returncode == 69:
        needs.lacking(ran.stdout.strip())
    ran.check_returncode()
    return Path(ran.stdout.strip())


class LinuxGuest(BaseGuest):
    """`uefi`: as `virt-install --boot uefi --tpm emulator` makes it, with its state on the host."""

    def __init__(self, lab, name, uefi=False):
        built = build()
        if uefi:
            for program in ("swtpm", "swtpm_setup"):
                needs.program(program)
            needs.file("/usr/share/OVMF", "ovmf")
        super().__init__(lab, name)
        emulator = lab.directory / "qemu.sh"
        if not emulator.exists():
            shutil.copy(HERE / "qemu.sh", emulator)
        self._twice = lab.directory / f"{self.uuid}.twice"
        self._twice.touch()
        self.unplugged = set()  # The disks that a boot may lack.
        self.disk = self.new_image("root")
        self.describe(
            DOMAIN,
            built=built,
            emulator=emulator,
            disk=self.disk,
            serial=self._serial,
            firmware=" firmware='efi'" if uefi else "",
            tpm=TPM if uefi else "",
        )

    @property
    def history(self):
        hosts = self._twice.read_text().split()
        assert not hosts, f"it ran twice: {self.name} was started on {hosts} while it ran"
        return lives_in(self.printed, self.unplugged)

    @property
    def lives(self):
        return [life.synced.get("root", 0) for life in self.history]

    def await_ticks(self, boots=1):
        """Until it has synced a new count to every disk that it has, in its `boots`th boot."""

        def synced():
            history = self.history
            assert len(history) <= boots, f"{self.name} was started {len(history)} times"
            return len(history) == boots and history[-1].synced

        what = f"boot {boots} of {self.name} to count"
        before = until(synced, what, PATIENCE)
        # The next count may have been written already, and only be waiting to be printed.
        until(lambda: all(synced()[disk] > n + 1 for disk, n in before.items()), what, PATIENCE)

    def await_disk(self, name):
        until(lambda: name in self.history[-1].synced, f"a count on {name}", PATIENCE)

    @property
    def firmware(self):
        """What its latest boot found in the UEFI variable and in the TPM."""
        return {name: self.history[-1].found[name] for name in BLANK}

    def change_firmware(self, host):
        """Have it store a new value in both. Returns what `firmware` must be from now on."""
        before = len(self.history[-1].stored)
        host.virsh("send-key", self.uuid, "KEY_S")
        stored = until(lambda: self.history[-1].stored[before:], "the new value", PATIENCE)
        return dict.fromkeys(BLANK, stored[-1])
