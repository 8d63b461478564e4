import json

import pytest

from reberth.events.reports import Inspected, Machine
from reberth.events.spec import HostSpec, PoolSpec, StorageSpec
from reberth.services.agent.drivers.libvirt import datastores
from reberth.services.onboarding import adoption
from reberth.services.poolfile.load import load

LOCAL = "/dev/sda1 / ext4 rw 0 0\n"
NFS = LOCAL + "nas:/vms /srv/my\\040vms nfs4 rw 0 0\nnas:/iso /srv/iso nfs4 rw 0 0\n"
ON_NFS = "<disk><source file='/srv/my vms/101/root.qcow2'/></disk>"
SLOTS = StorageSpec("/srv/my vms/.reberth")


def host(mounts, **disks):
    xml = "<domain><name>{}</name><memory>1024</memory><devices>{}</devices></domain>"
    domains = {name: xml.format(name, each) for name, each in disks.items()}
    found = datastores.find(domains, lambda pool, volume: f"/srv/{pool}/{volume}", mounts)
    stamp = dict.fromkeys(("boot", "incarnation", "seq", "revision"), 1)
    return Inspected(**stamp, id="q", domains=domains, datastores=found, machine=Machine())


def adopt(pool=None, **answers):
    return adoption.extended(pool or PoolSpec(), answers, "")


def rbd(name, inside=""):
    return f"<disk type='network'><source protocol='rbd' name='{name}'>{inside}</source></disk>"


@pytest.mark.parametrize("disk", [ON_NFS, "<disk><source pool='my vms' volume='a'/></disk>"])
def test_only_a_shared_filesystem_that_a_guest_writes_to_gets_slots(disk, tmp_path):
    others = (
        "<disk device='cdrom'><source file='/srv/iso/a.iso'/><readonly/></disk>"
        "<disk><source file='/var/scratch.img'/></disk>"
    )
    adopted = adopt(h1=host(NFS, db=disk + others), h2=host(NFS))
    adoption.save(adopted, tmp_path / "pool.toml")
    assert (load(tmp_path / "pool.toml").storage, adopted.flags) == ({"my-vms": SLOTS}, [])


def test_a_disk_is_followed_through_a_link(tmp_path):
    (tmp_path / "images").symlink_to("/srv/my vms")
    disk = f"<disk><source file='{tmp_path}/images/db.img'/></disk>"
    assert adopt(h1=host(NFS, db=disk)).spec.storage == {"my-vms": SLOTS}


def test_a_filesystem_inside_another_gets_slots_of_its_own():
    mounts = NFS + "fast:/ssd /srv/my\\040vms/ssd nfs4 rw 0 0\n"
    inner = "<disk><source file='/srv/my vms/ssd/a.img'/></disk>"
    storage = adopt(h1=host(mounts, db=ON_NFS + inner)).spec.storage
    assert storage == {"my-vms": SLOTS, "ssd": StorageSpec("/srv/my vms/ssd/.reberth")}


def test_a_host_without_the_mount_gets_no_slot_there():
    adopted = adopt(h1=host(NFS, db=ON_NFS), h2=host(NFS), h3=host(LOCAL))
    assert adopted.spec.storage["my-vms"].hosts == ("h1", "h2")
    assert ["h3" in flag for flag in adopted.flags] == [True]
    assert not adopt(h1=host(NFS, db=ON_NFS), h2=host(LOCAL)).spec.storage


def test_each_ceph_pool_gets_one_image_that_its_guests_user_can_open(tmp_path):
    inside = "<config file='/etc/ceph/b.conf'/><auth username='libvirt'/>"
    disks = {"a": rbd("vms/a") + rbd("vms/b"), "b": rbd("fast/acme/c", inside)}
    adoption.save(adopt(h1=host(LOCAL, **disks)), tmp_path / "pool.toml")
    assert load(tmp_path / "pool.toml").storage == {
        "vms": StorageSpec(rbd="vms/reberth-slots"),
        "fast": StorageSpec(None, "fast/acme/reberth-slots", (), "libvirt", "/etc/ceph/b.conf"),
    }


def test_a_guests_device_is_never_proposed():
    adopted = adopt(h1=host(LOCAL, db="<disk><source dev='/dev/mapper/mpatha'/></disk>"))
    assert not adopted.spec.storage
    assert ["db" in flag for flag in adopted.flags] == [True]


def test_declared_storage_is_kept_and_not_doubled():
    storage = {"nas": StorageSpec("/srv/my vms/ha"), "ceph": StorageSpec(rbd="vms/ha")}
    pool = PoolSpec(hosts={"h1": HostSpec()}, storage=storage)
    assert adopt(pool, h1=host(NFS, db=ON_NFS + rbd("vms/a"))).spec.storage == storage


def test_no_more_is_proposed_than_a_pool_may_have():
    adopted = adopt(h1=host(LOCAL, db="".join(rbd(f"pool{n}/a") for n in range(33))))
    assert len(adopted.spec.storage) == 32
    assert any("pool32" in flag for flag in adopted.flags)


@pytest.mark.parametrize("text", ["[hosts.h1]\n", json.dumps({"hosts": {"h1": {}}})])
def test_storage_is_added_to_a_file_once(text, tmp_path):
    (file := tmp_path / "pool").write_text(text)
    adopted = adopt(h1=host(NFS, db=ON_NFS))
    assert [list(adoption.add_to(adopted, file).storage) for _ in range(2)] == [["my-vms"], []]
    assert load(file).storage == {"my-vms": SLOTS}
