"""Following a disk to the network, in a made-up /proc and /sys. tests/machines has real ones."""

import pytest

from reberth.services.agent.isolation import mounts
from reberth.services.agent.isolation.endpoints import ANYWHERE, CEPH, CannotCut, endpoint
from reberth.services.agent.isolation.routes import Routes

SATA = "pci0/ata1/host0/target0:0:0/0:0:0:0/block/sda"
RAID = "pci0/host1/target1:2:0/1:2:0:0/block/sdb"
FIBRE = "pci0/host2/rport-2:0-1/target2:0:0/2:0:0:0/block/sdc"
ISCSI = "platform/host3/session7/target3:0:0/3:0:0:1/block/sdd"


class Host:
    def __init__(self, root):
        self._root, self._mounts, self._disks = root, ["1 0 0:1 / / rw - rootfs rootfs rw\n"], 0
        self.write("proc/self", mountstats="")

    def write(self, folder, **files):
        (self._root / folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self._root / folder / name).write_text(f"{text}\n")

    def disk(self, place, *below, **files):
        """Returns its number."""
        self._disks += 1
        self.write(f"sys/devices/{place}/slaves")
        self.write(f"sys/devices/{place}", **files)
        self.write("sys/dev/block")
        numbers, folder = self._root / "sys/dev/block", self._root / "sys/devices" / place
        (numbers / f"8:{self._disks}").symlink_to(folder)
        for number in below:
            (folder / "slaves" / number).symlink_to(numbers / number)
        return f"8:{self._disks}"

    def iscsi_disk(self, driver="iscsi_tcp"):
        self.write("sys/class/scsi_host/host3", proc_name=driver)
        portal = {"persistent_address": "10.0.0.7", "persistent_port": 3260}
        self.write("sys/class/iscsi_connection/connection7:0", **portal)
        return self.disk(ISCSI)

    def mount(self, kind, options="rw", device="0:50", point=r"/srv/my\040vms"):
        number = len(self._mounts) + 1
        self._mounts.append(f"{number} 1 {device} / {point} rw shared:1 - {kind} x {options}\n")

    @property
    def routes(self):
        (self._root / "proc/self/mountinfo").write_text("".join(self._mounts))
        return Routes(self._root)

    def of_image(self):
        return self.routes.of_path("/srv/my vms/db.img")


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


@pytest.mark.parametrize(
    ("options", "address", "ports"),
    [
        ("vers=4.2,addr=10.0.0.5", "10.0.0.5", [2049]),
        ("vers=4.1,port=2050,addr=fe80::5%eth1", "fe80::5", [2050]),
        ("vers=3,addr=::ffff:10.0.0.5", "10.0.0.5", [111, 2049]),
        ("vers=4.2,max_connect=4,addr=10.0.0.5", ANYWHERE, [2049]),
    ],
)
def test_nfs_is_cut_at_its_server(host, options, address, ports):
    host.mount("nfs", options)
    assert host.of_image() == {endpoint(address, port) for port in ports}


def test_pnfs_is_cut_at_every_server_unless_it_writes_to_disks(host):
    host.mount("nfs4", "vers=4.1,addr=10.0.0.5")
    stats = r"device a:/ mounted on /srv/my\040vms with fstype nfs4" + "\n\tnfsv4:\tpnfs={},x=1"
    host.write("proc/self", mountstats=stats.format("LAYOUT_NFSV4_1_FILES"))
    assert host.of_image() == {endpoint(ANYWHERE, 2049)}
    host.write("proc/self", mountstats=stats.format("LAYOUT_SCSI"))
    with pytest.raises(CannotCut):
        host.of_image()


@pytest.mark.parametrize(
    ("kind", "options"), [("nfs4", "vers=4.2,proto=rdma"), ("fuse.glusterfs", "rw"), ("cifs", "rw")]
)
def test_a_filesystem_whose_path_is_not_known_cannot_be_cut(host, kind, options):
    host.mount(kind, options)
    with pytest.raises(CannotCut):
        host.of_image()


def test_ceph_is_cut_on_every_port_that_an_osd_has(host):
    host.mount("ceph")
    osds = "osd0\t(1)10.0.0.5:6801\t100%\nosd1\t(2)[fd00::6]:9100\t100%"
    host.write("sys/kernel/debug/ceph/client", osdmap=osds)
    assert host.of_image() == {*CEPH, endpoint(ANYWHERE, 9100)}
    assert host.routes.of_place(host.disk("rbd/0/block/rbd0")) == host.of_image()


@pytest.mark.parametrize("kind", ["gfs2", "ext4"])
def test_a_filesystem_is_followed_through_volumes_and_partitions(host, kind):
    host.iscsi_disk()
    partition = host.disk(f"{ISCSI}/sdd1", partition=1)
    host.mount(kind, device=host.disk("virtual/block/dm-0", partition, host.disk(SATA)))
    assert host.of_image() == {endpoint("10.0.0.7", 3260)}


@pytest.mark.parametrize("kind", ["gfs2", "ext4"])
@pytest.mark.parametrize("place", [FIBRE, "virtual/block/drbd0", "virtual/block/nbd0"])
def test_no_firewall_cuts_these_disks(host, kind, place):
    host.mount(kind, device=host.disk("virtual/block/dm-0", host.disk(place)))
    with pytest.raises(CannotCut):
        host.of_image()


def test_offloaded_iscsi_cannot_be_cut(host):
    disk = host.iscsi_disk(driver="qla4xxx")
    with pytest.raises(CannotCut):
        host.routes.of_place(disk)


def test_a_disk_of_unknown_reach_is_local_only_under_a_local_filesystem(host):
    host.mount("xfs", device=(disk := host.disk(RAID)))
    assert host.of_image() == set()
    with pytest.raises(CannotCut):
        host.routes.of_place(disk)


def test_nvme_is_cut_only_over_tcp(host):
    subsystem = "virtual/nvme-subsystem/nvme-subsys0"
    disk = host.disk(f"{subsystem}/nvme0n1")
    controller = f"sys/devices/{subsystem}/nvme0n1/device/nvme0"
    host.write(controller, transport="tcp", address="traddr=10.0.0.8,trsvcid=4420")
    assert host.routes.of_place(disk) == {endpoint("10.0.0.8", 4420)}
    host.write(controller, transport="fc")
    with pytest.raises(CannotCut):
        host.routes.of_place(disk)


def test_links_are_followed_onto_a_share_and_no_further(host, tmp_path):
    (tmp_path / "share").mkdir()
    (tmp_path / "images").symlink_to("share")
    (tmp_path / "share/db.img").symlink_to("/elsewhere")  # To read it might hang.
    host.mount("nfs4", point=tmp_path / "share")
    real, mount = mounts.locate(f"{tmp_path}/images/db.img", host.routes.mounts)
    assert (real, mount.kind) == (tmp_path / "share/db.img", "nfs4")
