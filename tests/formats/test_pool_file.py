"""What `reberth export` printed."""

from reberth.services.poolfile.load import load
from reberth.services.projector import snapshot
from reberth.services.projector.views import exported
from tests.formats.samples import MID_FLIGHT


def test_it_declares_the_pool_that_was_exported():
    live = exported(snapshot.decode((MID_FLIGHT / "snapshot.json").read_bytes()))
    assert load(MID_FLIGHT / "pool.toml") == live
    assert [len(host.fence) for host in live.hosts.values()] == [2, 2, 2, 1, 2]
