"""Whole machines under QEMU, each with its own kernel, systemd, libvirt and watchdog.

They boot from overlays of one cached image. Their switch is a namespace of our own, so they touch
nothing of this machine's network, and they all end when their maker does.
"""

import compileall
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from tests import needs
from tests.machines import channels
from tests.waiting import until

HERE = Path(__file__).parent
PROJECT = HERE.parent.parent
PATIENCE = 600
SWITCH = 254
NETWORKS = (0, 1)  # A machine's eth0 and eth1. Names resolve to the first.

# Most of these spare the kernel work that is slow under emulation. It keeps time by the HPET,
# since on a busy machine it can misjudge the speed of its other clocks fiftyfold.
KERNEL = (
    "root=/dev/vda rw console=ttyS0 net.ifnames=0 quiet no_timer_check cryptomgr.notests "
    "mitigations=off init_on_alloc=0 apparmor=0 fsck.mode=skip "
    "tsc=unstable clocksource=hpet nolapic_timer systemd.default_timeout_start_sec=600"
)
NETWORK = """[Match]
Name=eth{net}
[Network]
Address={ipv4}/24
ConfigureWithoutCarrier=yes
IPv6AcceptRA=no
[Address]
Address={ipv6}/64
DuplicateAddressDetection=none
"""
# A mount that began before the driver had found every device would fail the boot.
_SHARE = "9p trans=virtio,msize=512000,x-systemd.requires=modprobe@9pnet_virtio.service"
FSTAB = f"""shared /lab {_SHARE} 0 0
project /opt/project {_SHARE},ro,cache=loose 0 0
libraries /opt/libraries {_SHARE},ro,cache=loose 0 0
"""
LAUNCHER = """#!/usr/bin/python3
from reberth.services.cli.main import main

main()
"""


def address(number, net=0, ipv6=False):
    return f"fd78:{net}::{number}" if ipv6 else f"10.78.{net}.{number}"


def build(packages=()):
    ran = subprocess.run([HERE / "image.sh", *packages], stdout=subprocess.PIPE, text=True)
    if ran.returncode == 69:
        needs.lacking(ran.stdout.strip())
    ran.check_returncode()
    return Path(ran.stdout.strip())


def _checked(ran, check):
    assert not (check and ran.returncode), f"{ran.args}: {ran.stdout}{ran.stderr}"
    return ran


class Machine:
    """It is run through qemu-ga, which needs no network. /lab is a folder that all share."""

    def __init__(self, lab, name, number):
        self._lab, self.name, self.number = lab, name, number
        self.address = address(number)
        self.directory = lab.directory / name
        self.directory.mkdir()
        self.watchdog_resets = []  # When its watchdog fired, as `time.time` counts.
        self._qemu = None

    def run(self, script, check=True, stdin="", timeout=PATIENCE):
        """A shell script, as root. Returns a `subprocess.CompletedProcess`."""
        return _checked(channels.execute(self.directory / "agent", script, stdin, timeout), check)

    def spawn(self, script):
        """For what never returns, or takes the machine down."""
        self.run(f"setsid -f sh -c {shlex.quote(script)} </dev/null >/dev/null 2>&1")

    def write(self, path, text, mode="644"):
        self.run(f"install -D -m {mode} /dev/stdin {shlex.quote(path)}", stdin=text)

    def monitor(self, command, **arguments):
        """A QMP command to the machine's own QEMU."""
        return channels.monitor(self.directory / "monitor", command, arguments)

    @property
    def boot_id(self):
        return self.run("cat /proc/sys/kernel/random/boot_id").stdout.strip()

    @property
    def powered(self):
        return self._qemu is not None and self._qemu.poll() is None

    def power_on(self, wait=True):
        assert not self.powered
        self._qemu = self._lab.spawn(f"{self.name}-qemu", *self._arguments())
        until(self._listen, f"the QEMU of {self.name}", PATIENCE)
        if wait:
            self.await_boot()

    def power_off(self):
        """At once. What its kernel had not written is lost, and no peer is told."""
        if self.powered:
            with suppress(OSError):
                self.monitor("quit")
            self._qemu.wait(PATIENCE)

    def await_boot(self):
        def booted():
            assert self.powered, f"{self.name} has no power"
            with suppress(OSError):
                ran = self.run("systemctl is-system-running --wait", check=False)
                return ran.stdout.strip() in ("running", "degraded")

        until(booted, f"{self.name} to boot", PATIENCE)

    def cable(self, state, networks=NETWORKS):
        """`up` or `down`, at the switch. The machine's own link stays up."""
        for net in networks:
            self._lab.run("ip", "link", "set", f"{self.name}-{net}", state)

    def hang(self):
        """Its kernel panics and stays that way. Only an armed watchdog brings it back."""
        console = self.directory / "console.log"
        panics = console.read_bytes().count(b"Kernel panic")
        with suppress(OSError):
            self.spawn("echo 0 >/proc/sys/kernel/panic; sleep 3; echo c >/proc/sysrq-trigger")
        until(lambda: console.read_bytes().count(b"Kernel panic") > panics, "its panic", PATIENCE)

    def install_project(self):
        """Make `reberth` run this checkout, with the libraries of this environment."""
        self.write("/usr/lib/python3/dist-packages/lab.pth", "/opt/project\n/opt/libraries\n")
        self.write("/opt/reberth/bin/reberth", LAUNCHER, "755")
        self.run("ln -sf /opt/reberth/bin/reberth /usr/local/bin/ && sync")

    def configure(self):
        """Once. It outlasts reboots and power cuts."""
        names = "".join(f"{machine.address} {machine.name}\n" for machine in self._lab.machines)
        self.write("/etc/hosts", f"127.0.0.1 localhost\n{address(SWITCH)} switch\n{names}")
        self.write("/etc/fstab", FSTAB)
        for net in NETWORKS:
            ipv4, ipv6 = address(self.number, net), address(self.number, net, ipv6=True)
            text = NETWORK.format(net=net, ipv4=ipv4, ipv6=ipv6)
            self.write(f"/etc/systemd/network/eth{net}.network", text)
        self.run(
            f"echo {self.name} >/etc/hostname && mkdir /lab /opt/project /opt/libraries && "
            "mount -a && systemctl restart systemd-networkd && sync"
        )
        until(lambda: self.address in self.run("ip address").stdout, "its address", PATIENCE)

    def _listen(self):
        assert self.powered, f"the QEMU of {self.name} has ended"
        with suppress(OSError):
            return channels.listen(self.directory / "listener", "WATCHDOG", self.watchdog_resets)

    def _arguments(self):
        lab, here = self._lab, self.directory
        disk = here / "disk.qcow2"
        if not disk.exists():
            base = lab.image / "disk.img"
            lab.run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", base, disk)
        options = [
            f"-name {self.name} -uuid 5ab00000-0000-4000-8000-{self.number:012}",
            f"-accel {lab.accelerator} -m {lab.memory} -nodefaults -display none",
            f"-kernel {lab.image}/vmlinuz -initrd {lab.image}/initrd",
            f"-append '{KERNEL} systemd.hostname={self.name}'",
            f"-drive file={disk},if=virtio",
            f"-chardev file,id=console,path={here}/console.log,append=on -serial chardev:console",
            f"-qmp unix:{here}/monitor,server,nowait -qmp unix:{here}/listener,server,nowait",
            f"-chardev socket,id=agent,path={here}/agent,server=on,wait=off -device virtio-serial",
            "-device virtserialport,chardev=agent,name=org.qemu.guest_agent.0",
            "-device virtio-rng -device i6300esb -action watchdog=reset",
        ]
        for net in NETWORKS:
            options += [
                f"-netdev tap,id=net{net},ifname={self.name}-{net},script=no,downscript=no",
                f"-device virtio-net,netdev=net{net},mac=02:78:00:00:0{net}:{self.number:02x}",
            ]
        for tag, (folder, access) in lab.exports.items():
            settings = f"security_model=none,multidevs=remap,readonly={access}"
            options += [f"-virtfs local,path={folder},mount_tag={tag},{settings}"]
        qemu = ["qemu-system-x86_64", *shlex.split(" ".join(options))]
        if lab.slowdown == 1:
            return qemu
        now = datetime.fromtimestamp(lab.began + (time.time() - lab.began) / lab.slowdown, UTC)
        slowed = [needs.program("faketime"), "-m", "-f", f"+0 x{1 / lab.slowdown}"]
        # faketime leaves files in /dev/shm that are named by its pid, which repeats between labs.
        apart = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs shm /dev/shm && exec "$@"', "-"]
        return [*apart, *slowed, *qemu, "-rtc", f"base={now:%Y-%m-%dT%H:%M:%S}"]


class Machines:
    """`with Machines("m1", "m2") as lab` boots them. The Nth is 10.78.0.N and 10.78.1.N.

    `packages` go into an image of their own, as the machines reach no archive.
    Emulated machines are too slow for the timeouts of a control plane. Their clocks can run
    `slowdown` times slower than ours, which to them is a faster processor.
    """

    def __init__(self, *names, memory=1024, packages=(), slowdown=1):
        needs.root()
        for program in ("qemu-system-x86_64", "qemu-img", "ip"):
            needs.program(program)
        if sys.version_info[:2] != (3, 11):
            needs.lacking("Python 3.11, whose libraries the machines borrow")
        self.image, self.memory = build(packages), memory
        # A /dev/kvm inside a virtual machine may open, and be slower than emulation.
        native = {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split())
        usable = native and os.access("/dev/kvm", os.W_OK)
        self.accelerator = "kvm -cpu host" if usable else "tcg"
        self.slowdown, self.began = 1 if usable else slowdown, time.time()
        self.directory = Path(tempfile.mkdtemp(prefix="machines-"))
        self.shared = self.directory / "shared"
        self.exports = {
            "shared": (self.shared, "off"),
            "project": (self.directory / "project", "on"),
            "libraries": (sysconfig.get_path("purelib"), "on"),
        }
        self.machines = [Machine(self, name, n) for n, name in enumerate(names, 1)]
        self.env = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
        self._switch = None
        self._spawned = []

    def __getitem__(self, name):
        return next(machine for machine in self.machines if machine.name == name)

    def __enter__(self):
        try:
            self.shared.mkdir()
            self._copy_project()
            self._make_switch()
            for machine in self.machines:
                machine.power_on(wait=False)
            for machine in self.machines:
                machine.await_boot()
                machine.configure()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._switch:
            self._switch.stdin.close()
            for process in [*self._spawned, self._switch]:
                process.wait(PATIENCE)
        for log in sorted(self.directory.glob("*.log")) + sorted(self.directory.glob("*/*.log")):
            lines = log.read_text(errors="replace").splitlines()
            print(f"--- {log.relative_to(self.directory)}", *lines[-40:], sep="\n")
        shutil.rmtree(self.directory)

    def argv(self, *command):
        spaces = f"/proc/{self._switch.pid}/ns"
        enter = ["nsenter", f"--net={spaces}/net", f"--pid={spaces}/pid_for_children"]
        return [*enter, f"--mount={spaces}/mnt", f"--wd={self.directory}", *map(str, command)]

    def run(self, *command, check=True):
        """On the switch, 10.78.0.254, which is this machine and so needs no emulation."""
        ran = subprocess.run(
            self.argv(*command),
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        return _checked(ran, check)

    def spawn(self, name, *command):
        with (self.directory / f"{name}.log").open("a") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self._spawned.append(subprocess.Popen(self.argv(*command), env=self.env, **streams))
        return self._spawned[-1]

    def _copy_project(self):
        """Compiled here, which is far quicker."""
        package = self.directory / "project/reberth"
        for part in ("events", "services", "workers"):
            shutil.copytree(PROJECT / part, package / part)
        compileall.compile_dir(package, quiet=1)

    def _make_switch(self):
        """Its first process waits for its input to close, and takes all others with it."""
        self._switch = subprocess.Popen(
            ["unshare", "-nmpf", "--mount-proc", "--kill-child", "sh", "-c", "echo; read _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        with self._switch.stdout:
            if not self._switch.stdout.readline():
                needs.lacking("the right to make namespaces")
        steps = ["link set lo up"]
        for net in NETWORKS:
            steps += [
                f"link add br{net} up address 02:78:00:00:0{net}:fe type bridge",
                f"address add {address(SWITCH, net)}/24 dev br{net}",
                f"address add {address(SWITCH, net, ipv6=True)}/64 dev br{net} nodad",
            ]
            for tap in (f"{machine.name}-{net}" for machine in self.machines):
                steps += [f"tuntap add {tap} mode tap", f"link set {tap} master br{net} up"]
        for step in steps:
            self.run("ip", *step.split())
