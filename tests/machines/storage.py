"""An NFS server, and small guests whose disks are on it."""

import subprocess
import uuid

from tests.lab import lab as namespaces
from tests.machines.machines import PATIENCE, address
from tests.waiting import until

SHARE = "/srv/vms"
STORAGE_NETWORK = 1
BLOCK = 4096

DOMAIN = """<domain type='qemu'>
  <name>{name}</name>
  <uuid>{uuid}</uuid>
  <memory unit='MiB'>32</memory>
  <os><type arch='x86_64' machine='pc'>hvm</type></os>
  <features><acpi/></features>
  <devices>
    <disk type='{kind}' device='disk'>
      <driver name='qemu' type='raw' cache='{cache}'/>
      <source {key}='{disk}'/>
      <target dev='vda' bus='virtio'/>{sharing}
    </disk>
    <serial type='file'><source path='/lab/{name}.serial' append='on'/></serial>
    <controller type='usb' model='none'/>
    <memballoon model='none'/>
  </devices>
</domain>
"""


def serve(server):
    server.write("/etc/exports", f"{SHARE} *(rw,sync,no_root_squash,no_subtree_check)\n")
    server.write("/etc/nfs.conf", "[nfsd]\ngrace-time=10\n")
    server.run(f"mkdir -p {SHARE} && systemctl start nfs-server")


def mount(host, server):
    """Now and at each boot, over a network of its own."""
    source = f"{address(server.number, STORAGE_NETWORK)}:{SHARE}"
    host.run(f"echo {source} {SHARE} nfs defaults 0 0 >>/etc/fstab; mkdir -p {SHARE}")
    host.run(f"mount {SHARE} && sync")


class Guest:
    """A boot sector that counts. The count is in its memory, and all copies print to one file."""

    def __init__(self, lab, server, name, cache="none", seen_as=None, locked=True):
        """`seen_as`: the path at which hosts have its image, if that is not the server's.

        Unless it is `locked`, only Reberth stands between the image and a second writer.
        """
        self._server, self.name, self.image = server, name, f"{SHARE}/{name}.img"
        self._serial, self.file = lab.shared / f"{name}.serial", lab.shared / f"{name}.xml"
        self._serial.touch()
        disk = seen_as or self.image
        kind, key = ("block", "dev") if disk.startswith("/dev/") else ("file", "file")
        identity = uuid.uuid5(uuid.NAMESPACE_OID, name)
        fields = {"kind": kind, "key": key, "disk": disk, "cache": cache}
        sharing = "" if locked else "<shareable/>"
        self.xml = DOMAIN.format(name=name, uuid=identity, sharing=sharing, **fields)
        self.file.write_text(self.xml)
        assemble = ["as", "--32", "-o", "guest.o", namespaces.HERE / "guest.s"]
        extract = ["objcopy", "-O", "binary", "-j", ".text", "guest.o", "guest.bin"]
        for command in (assemble, extract):
            subprocess.run(command, cwd=lab.shared, check=True)
        server.run(f"cp /lab/guest.bin {self.image} && truncate -s 1M {self.image}")

    @property
    def lives(self):
        """How far each of its boots counted. Fails if two ever ran at once."""
        return namespaces.lives_in(self._serial.read_text(errors="replace"))

    def await_ticks(self, boots=1):
        before = sum(self.lives)

        def counting():
            lives = self.lives
            assert len(lives) <= boots, f"{self.name} was started {len(lives)} times"
            return len(lives) == boots and sum(lives) >= before + 3

        until(counting, f"boot {boots} of {self.name} to count", PATIENCE)

    def start_by_hand(self, host, boots=1):
        host.run(f"virsh create /lab/{self.name}.xml")
        self.await_ticks(boots)

    def write(self, host, block):
        """Have its QEMU begin a write, as if the guest had."""
        request = (
            f'qemu-io -d virtio-disk0/virtio-backend "aio_write -P 87 {block * BLOCK} {BLOCK}"'
        )
        ran = host.run(f"virsh qemu-monitor-command --hmp {self.name} '{request}'")
        assert not ran.stdout.strip(), ran

    def has_written(self, block):
        """As the server has it."""
        read = f"dd if={self.image} bs={BLOCK} skip={block} count=1 | head -c 1"
        return self._server.run(read).stdout == "W"
