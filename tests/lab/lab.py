"""Hosts with real libvirt, QEMU guests and IPMI, as namespaces on this machine.

Nothing of the lab touches the machine's own network, and it ends when its maker does.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from random import Random
from string import ascii_lowercase

from tests import needs
from tests.waiting import until

HERE = Path(__file__).parent
MACHINES = str(HERE / "machines.sh")
PATIENCE = 120
BMC_PASSWORD = "labonly"
PROGRAMS = "libvirtd virsh qemu-system-x86_64 ipmi_sim ipmitool fence_ipmilan ip tc as objcopy"

LIBVIRTD_CONF = """
host_uuid = "5ab00000-0000-4000-8000-00000000000{n}"
listen_tls = 0
listen_tcp = 1
listen_addr = "10.77.0.{n}"
auth_tcp = "none"
auth_unix_ro = "none"
auth_unix_rw = "none"
keepalive_interval = 3
"""
QEMU_CONF = """
user = "+0"
group = "+0"
swtpm_user = "+0"
swtpm_group = "+0"
security_driver = "none"
dynamic_ownership = 0
remember_owner = 0
cgroup_controllers = []
namespaces = []
stdio_handler = "file"
migration_host = "10.77.1.{n}"
keepalive_interval = 3
"""
LAN_CONF = """
name "bmc{n}"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 962{n}
  priv_limit admin
  allowed_auths_admin md5
  guid a123456789abcdefa123456789abcde{n}
endlan
chassis_control "{machines} chassis h{n}"
user 2 true "admin" "{password}" admin 10 md5
"""
SIM_EMU = """
mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
"""
# <shareable/> turns QEMU's image lock off: only Reberth stands between a guest and a second copy.
DOMAIN = """<domain type='qemu'>
  <name>{name}</name>
  <uuid>{uuid}</uuid>
  <memory unit='MiB'>32</memory>
  <os><type arch='x86_64' machine='pc'>hvm</type></os>
  <features><acpi/></features>
  <on_crash>destroy</on_crash>
  <devices>
    <disk type='file' device='disk'>
      <driver name='qemu' type='raw' cache='none'/>
      <source file='{path}.img'/>
      <target dev='vda' bus='virtio'/>
      <shareable/>
    </disk>
    <serial type='file'><source path='{path}.serial' append='on'/></serial>
    <controller type='usb' model='none'/>
    <memballoon model='none'/>
    <panic model='isa'/>
  </devices>{ballast}
</domain>
"""
BALLAST = """
  <commandline xmlns='http://libvirt.org/schemas/domain/qemu/1.0'>
    <arg value='-device'/><arg value='loader,file={path}.ram,addr=0x1000000,force-raw=on'/>
  </commandline>"""


def lives_in(text):
    """How far each boot of a guest counted. All copies write to one file, on whatever host.

    So a second copy, however brief, breaks the count, and no clock is needed to see it.
    """
    lives = []
    for line in text.split("\n")[:-1]:
        count = lives[-1] + 1 if lives else None
        expected = f"{count:08x}" if count else ""
        if line == expected and count:
            lives[-1] = count
        else:  # A power cut may come in the middle of a line.
            torn = line.removesuffix("00000001")
            restarted = torn != line and (expected.startswith(torn) or "00000001".startswith(torn))
            assert restarted, f"it ran twice: after {lives} it printed {line!r}"
            lives.append(1)
    return lives


class BaseGuest:
    """Its files are in the folder that all hosts share. virsh is given its UUID, not its name."""

    def __init__(self, lab, name):
        self._lab = lab
        self.name = name
        self.uuid = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
        self._path = lab.directory / "shared" / name
        self._serial = Path(f"{self._path}.serial")
        self._serial.touch()
        self.file = Path(f"{self._path}.xml")
        lab.guests.append(self)

    @property
    def printed(self):
        return self._serial.read_text(errors="replace")

    def describe(self, template, **fields):
        self.xml = template.format(name=self.name, uuid=self.uuid, **fields)
        self.file.write_text(self.xml)

    def rewrite(self, old, new):
        """Change its XML file. libvirt is not told."""
        assert old in self.xml
        self.xml = self.xml.replace(old, new, 1)
        self.file.write_text(self.xml)

    def new_image(self, label, folder=None):
        image = (folder or self._path.parent) / f"{self.name}-{label}.qcow2"
        self._lab.run(needs.program("qemu-img"), "create", "-f", "qcow2", image, "1M")
        return image

    def plug(self, host, label, *flags, image=None):
        """Attach a disk, with `flags` such as --live. Returns its image."""
        image = image or self.new_image(label)
        used = host.disks_of(self) | host.disks_of(self, "--inactive")
        target = next(f"vd{letter}" for letter in ascii_lowercase if f"vd{letter}" not in used)
        options = ["--subdriver=qcow2", f"--serial={label}", *flags]
        host.virsh("attach-disk", self.uuid, image, target, *options)
        return image

    def snapshot(self, host, label, *flags):
        """An external snapshot of its first disk. Returns the image that it writes to now."""
        image = Path(f"{self._path}-{label}.qcow2")
        others = [f"--diskspec={dev},snapshot=no" for dev in host.disks_of(self) if dev != "vda"]
        options = ["--disk-only", "--atomic", f"--diskspec=vda,file={image}", *others, *flags]
        host.virsh("snapshot-create-as", self.uuid, label, *options)
        return image


class Guest(BaseGuest):
    """A boot sector that counts on its serial port."""

    def __init__(self, lab, name, heavy, deaf, qcow2):
        super().__init__(lab, name)
        path = self._path
        sector = b"" if deaf else (lab.directory / "guest.bin").read_bytes()
        self.disk = Path(f"{path}.img")
        self.disk.write_bytes(sector.ljust(2**20, b"\0"))
        if heavy:
            Path(f"{path}.ram").write_bytes(Random(name).randbytes(15 * 2**20))
        self.describe(DOMAIN, path=path, ballast=BALLAST.format(path=path) if heavy else "")
        if qcow2:
            raw, self.disk = self.disk, Path(f"{path}-root.qcow2")
            lab.run(needs.program("qemu-img"), "convert", "-O", "qcow2", raw, self.disk)
            self.rewrite(str(raw), str(self.disk))
            self.rewrite("type='raw'", "type='qcow2'")
            self.rewrite("<shareable/>", "<serial>root</serial>")

    @property
    def lives(self):
        return lives_in(self.printed)

    def await_ticks(self, boots=1):
        """Until it is seen counting, in its `boots`th boot."""
        before = sum(self.lives)

        def counting():
            lives = self.lives
            assert len(lives) <= boots, f"{self.name} was started {len(lives)} times"
            return len(lives) == boots and sum(lives) >= before + 3

        until(counting, f"boot {boots} of {self.name} to count", PATIENCE)


class Host:
    def __init__(self, lab, number):
        self._lab = lab
        self.name = f"h{number}"
        self.number = number
        self.uri = f"qemu+tcp://{self.name}/system"
        self.directory = lab.directory / self.name
        for folder in ("etc", "lib/libvirt", "log/libvirt", "cache/libvirt"):
            (self.directory / folder).mkdir(parents=True)
        files = {
            "etc/libvirtd.conf": LIBVIRTD_CONF,
            "etc/qemu.conf": QEMU_CONF,
            "lan.conf": LAN_CONF,
            "sim.emu": SIM_EMU,
        }
        for name, text in files.items():
            filled = text.format(n=number, machines=lab.machines, password=BMC_PASSWORD)
            (self.directory / name).write_text(filled)

    def argv(self, *command):
        return self._lab.argv(MACHINES, "enter", self.name, *command)

    def run(self, *command, check=True):
        return self._lab.run(MACHINES, "enter", self.name, *command, check=check)

    def virsh(self, *command, check=True):
        return self.run(
            "virsh", "--quiet", "--connect=qemu:///system", *command, check=check
        ).stdout

    @property
    def domains(self):
        return sorted(self.virsh("list", "--name").split())

    def runs(self, guest):
        return guest.uuid in self.virsh("list", "--uuid")

    def defines(self, guest):
        return guest.uuid in self.virsh("list", "--all", "--persistent", "--uuid")

    def disks_of(self, guest, *flags):
        rows = self.virsh("domblklist", guest.uuid, *flags).strip().splitlines()
        return {target: Path(source) for target, source in (r.split(maxsplit=1) for r in rows)}

    def definition_of(self, guest, *flags):
        """The XML of its next boot, or nothing."""
        return self.virsh("dumpxml", "--inactive", *flags, guest.uuid, check=False)

    def snapshots_of(self, guest):
        return set(self.virsh("snapshot-list", "--name", guest.uuid).split())

    def edit(self, guest, old, new):
        """What `virsh edit` does."""
        xml = self.definition_of(guest, "--security-info")
        assert old in xml
        (self.directory / "edited.xml").write_text(xml.replace(old, new))
        self.virsh("define", self.directory / "edited.xml")

    def migrate(self, guest, target, *flags):
        self.virsh("migrate", "--live", "--p2p", "--unsafe", *flags, guest.uuid, target.uri)

    def state_of(self, guest):
        return self.virsh("domstate", "--reason", guest.uuid, check=False)

    @property
    def powered(self):
        return self._lab.run(MACHINES, "status", self.name, check=False).returncode == 0

    def await_libvirt(self):
        until(lambda: self.virsh("version", check=False), f"libvirt on {self.name}", PATIENCE)

    def power(self, state):
        self._lab.run(MACHINES, state, self.name)
        if state == "on":
            self.await_libvirt()

    def cable(self, state):
        for net in (0, 1):
            self._lab.run("ip", "link", "set", f"{self.name}-{net}", state)

    def throttle_migrations(self, on=True):
        """A heavy guest then takes half an hour to leave, so a test can look at its leisure."""
        rule = "rate 64kbit burst 10k limit 20k" if on else "rate 1gbit burst 1m limit 20m"
        self.run(*f"tc qdisc replace dev eth1 root tbf {rule}".split())

    def signal(self, pid_file, name):
        self.run("sh", "-c", f'kill -{name} "$(cat {shlex.quote(pid_file)})"')

    def signal_libvirtd(self, name):
        self.signal("/run/libvirtd.pid", name)

    def signal_qemu(self, guest, name):
        self.signal(f"/run/libvirt/qemu/{guest.name}.pid", name)

    def spawn(self, script):
        self.run("setsid", "-f", "sh", "-c", f"exec </dev/null >/dev/null 2>&1; {script}")

    def start_agent(self, argv):
        """Now, and at each later boot."""
        files = ["--state-dir", "/var/lib/reberth", "--boot-id-file", "/run/boot-id"]
        command = shlex.join([*argv, "agent", "--host", self.name, *files])
        output = shlex.quote(f"{self.directory}/agent.log")
        script = f"echo $$ >/run/agent.pid; exec {command} >>{output} 2>&1\n"
        (self.directory / "rc").write_text(script)
        self.spawn(f"sh {self.directory}/rc")

    def kill_agent(self):
        self.signal("/run/agent.pid", "KILL")
        self.run("flock", "/var/lib/reberth/stamp.json", "true")  # Until it is gone.

    @property
    def has_agent(self):
        return (self.directory / "rc").exists()

    def disable_agent(self):
        """Now, and at each later boot."""
        (self.directory / "rc").unlink()
        self.kill_agent()


class Lab:
    def __init__(self, hosts=3):
        needs.root()
        for program in PROGRAMS.split():
            needs.program(program)
        if subprocess.run(["unshare", "-nmpf", "true"], capture_output=True).returncode:
            needs.lacking("the right to make namespaces")
        self.directory = Path(tempfile.mkdtemp(prefix="lab-"))
        self.machines = shutil.copy(MACHINES, self.directory)  # ipmi_sim allows no space in it.
        self.env = os.environ | {
            "LAB": str(self.directory),
            "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin",
            "LC_ALL": "C.UTF-8",
            "BMC_PASSWORD": BMC_PASSWORD,
        }
        self.hosts = [Host(self, number) for number in range(1, hosts + 1)]
        self.guests = []
        self.datastore = self.directory / "datastore"  # 8 MiB, seen only from inside the lab.
        self._switch = None
        self._spawned = []

    def __enter__(self):
        try:
            self._furnish()
            with (self.directory / "switch.log").open("w") as output:
                names = [host.name for host in self.hosts]
                self._switch = subprocess.Popen(
                    ["unshare", "-nmpf", "--kill-child", MACHINES, "switch", *names],
                    env=self.env,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                )
            until((self.directory / "ready").exists, "the lab's switch", PATIENCE)
            for host in self.hosts:
                host.await_libvirt()
        except BaseException:
            self._remove()
            raise
        return self

    def __exit__(self, *_):
        try:
            self._stop()
            for guest in self.guests:
                self.check(guest)
        finally:
            self._remove()

    def check(self, guest):
        """Fails if it ever ran twice or lost data, or if only QEMU's image lock prevented that."""
        print(guest.name, "counted to", guest.lives)
        for log in self.directory.glob("h?/log/libvirt/qemu/*.log"):
            text = log.read_text(errors="replace")
            refused = guest.uuid in text and re.search('Failed to get .*"write" lock', text)
            assert not refused, f"it ran twice, but for the image lock: see {log}"

    def _furnish(self):
        (self.directory / "shared").mkdir()
        self.datastore.mkdir()
        names = "".join(f"10.77.0.{host.number} {host.name}\n" for host in self.hosts)
        (self.directory / "hosts").write_text(f"127.0.0.1 localhost\n10.77.0.254 switch\n{names}")
        # libvirtd wants its default accounts to exist, even when it is told to use others.
        accounts = {
            "passwd": ["libvirt-qemu:x:64055:64055::/:/bin/false"],
            "group": ["libvirt-qemu:x:64055:", "kvm:x:64057:"],
        }
        for name, lines in accounts.items():
            text = Path("/etc", name).read_text() + "\n".join(lines) + "\n"
            (self.directory / name).write_text(text)
        assemble = ["as", "--32", "-o", "guest.o", HERE / "guest.s"]
        extract = ["objcopy", "-O", "binary", "-j", ".text", "guest.o", "guest.bin"]
        for command in (assemble, extract):
            subprocess.run(command, cwd=self.directory, check=True)

    def _stop(self):
        if self._switch and self._switch.poll() is None:
            self._switch.stdin.close()
            for process in self._spawned:  # The namespace lasts until these are reaped.
                process.wait(PATIENCE)
            self._switch.wait(PATIENCE)

    def _remove(self):
        with suppress(subprocess.TimeoutExpired):
            self._stop()
        if self._switch:
            self._switch.send_signal(signal.SIGKILL)
        for log in sorted(self.directory.glob("*.log")) + sorted(self.directory.glob("h?/*.log")):
            lines = log.read_text(errors="replace").splitlines()
            wanted = [line for line in lines if not re.search("DBus|dmi|dnsmasq|/dev/kvm", line)]
            print(f"--- {log.relative_to(self.directory)}", *wanted[-40:], sep="\n")
        shutil.rmtree(self.directory, ignore_errors=True)

    def argv(self, *command):
        return [MACHINES, "enter", "switch", *map(str, command)]

    def run(self, *command, check=True):
        """On the switch, which reaches every host and BMC."""
        ran = subprocess.run(
            self.argv(*command),
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE * 2,
        )
        assert not (check and ran.returncode), f"{command}: {ran.stdout}{ran.stderr}"
        return ran

    def spawn(self, name, *command):
        with (self.directory / f"{name}.log").open("a") as output:
            process = subprocess.Popen(
                self.argv(*command),
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self._spawned.append(process)

    def guest(self, name, heavy=False, deaf=False, qcow2=False):
        """`heavy`: 15 MiB that cannot be skipped in a migration. `deaf`: it never boots.

        `qcow2`: it can have snapshots, and QEMU locks its image as on any real host.
        """
        return Guest(self, name, heavy, deaf, qcow2)

    def fill_datastore(self):
        ran = self.run("cp", "/dev/zero", self.datastore / "filler", "--sparse=never", check=False)
        assert "No space left" in ran.stderr, ran

    def free_datastore(self):
        self.run("rm", "-f", self.datastore / "filler")
