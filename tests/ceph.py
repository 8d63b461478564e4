"""A real Ceph: one monitor and one OSD that keeps its data in memory, with a pool named `rbd`."""

import subprocess
import uuid
from contextlib import ExitStack, contextmanager

from tests import needs

_CONF = """
[global]
fsid = {fsid}
mon_host = [v2:{address}:{port}]
ms_bind_msgr1 = false
keyring = {folder}/keyring
run_dir = {folder}
crash_dir = {folder}
admin_socket =
log_file =
mon_cluster_log_to_file = false
mon_data = {folder}/mon
mon_data_avail_crit = 0
paxos_propose_interval = 0.05
osd_data = {folder}/osd
osd_objectstore = memstore
osd_pool_default_size = 1
osd_crush_chooseleaf_type = 0
[osd]
public_addr = {address}
cluster_addr = {address}
"""
_USERS = {
    "mon.": "allow *",
    "osd.0": "allow *",
    "client.admin": "allow *",
    "client.libvirt": "profile rbd",  # All that a hypervisor is usually given.
}


class Ceph:
    def __init__(self, folder, lab):
        self.conf, self._lab = str(folder / "ceph.conf"), lab
        self.osd = None

    def argv(self, program, *arguments):
        return [needs.program(program), "-c", self.conf, *map(str, arguments)]

    def run(self, *command):
        if self._lab:
            return self._lab.run(*self.argv(*command)).stdout
        ran = subprocess.run(self.argv(*command), capture_output=True, text=True, timeout=120)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout


@contextmanager
def running_ceph(folder, address, port, lab=None):
    """In a lab it runs on the switch, and ends with the lab."""
    (folder / "osd").mkdir(parents=True)
    ceph = Ceph(folder, lab)
    conf = _CONF.format(fsid=uuid.uuid4(), address=address, port=port, folder=folder)
    (folder / "ceph.conf").write_text(conf)
    for user, rights in _USERS.items():
        key = subprocess.check_output(
            [needs.program("ceph-authtool"), "--gen-print-key"], text=True
        )
        with (folder / "keyring").open("a") as keyring:
            keyring.write(f'[{user}]\nkey = {key}caps mon = "{rights}"\ncaps osd = "{rights}"\n')
    with ExitStack() as stack:

        def start(program, name):
            ceph.run(program, "--mkfs", "-i", name)
            argv = ceph.argv(program, "-f", "-i", name)
            if lab:
                return lab.spawn(program, *argv)
            daemon = stack.enter_context(subprocess.Popen(argv))
            stack.callback(daemon.kill)
            return daemon

        start("ceph-mon", "a")
        ceph.run("ceph", "osd", "create")
        ceph.osd = start("ceph-osd", "0")
        ceph.run("ceph", "osd", "pool", "create", "rbd", "1")
        ceph.run("rbd", "pool", "init", "rbd")
        yield ceph
