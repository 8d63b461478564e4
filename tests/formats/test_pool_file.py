"""What `reberth export` printed."""

import tomllib

from reberth.services.poolfile.load import load
from reberth.services.projector import snapshot
from reberth.services.projector.views import exported
from tests.formats.samples import MID_FLIGHT

UNSAFE_LEVELS = ("fence_scsi", "fence_apc_snmp")


def test_it_declares_the_pool_that_was_exported(tmp_path):
    """A stored pool may have fence levels that prove nothing, but a file may not declare them."""
    lines = (MID_FLIGHT / "pool.toml").read_text().splitlines()
    kept = "\n".join(line for line in lines if not any(each in line for each in UNSAFE_LEVELS))
    (tmp_path / "pool.toml").write_text(kept)
    read = load(tmp_path / "pool.toml")
    live = exported(snapshot.decode((MID_FLIGHT / "snapshot.json").read_bytes()))

    assert (read.settings.tolerate, read.rules, read.leases) == (1, live.rules, live.leases)
    assert read.hosts.keys() == live.hosts.keys()
    for name, host in read.hosts.items():
        assert (host.memory, host.uri) == (65536, live.hosts[name].uri)
        assert host.fence[0] == live.hosts[name].fence[0]
    assert read.resources.keys() == live.resources.keys() == tomllib.loads(kept)["resources"].keys()
    for name, resource in read.resources.items():
        for key in ("driver", "domain", "memory", "cpus", "state", "host", "ha", "after", "ops"):
            assert getattr(resource, key) == getattr(live.resources[name], key), (name, key)
    assert "/srv/shared/wiki.snap1.qcow2" in read.resources["wiki"].xml
