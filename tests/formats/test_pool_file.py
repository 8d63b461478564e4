"""What `reberth export` printed."""

from msgspec.structs import replace

from reberth.services.domains.passwords import hidden
from reberth.services.poolfile.load import load
from reberth.services.projector import snapshot
from reberth.services.projector.views import exported
from tests.formats.samples import MID_FLIGHT


def test_it_declares_the_pool_that_was_exported():
    live = exported(snapshot.decode((MID_FLIGHT / "snapshot.json").read_bytes()))
    loaded = load(MID_FLIGHT / "pool.toml")
    # That release exported console passwords, and this one does not.
    bare = {n: replace(r, xml=r.xml and hidden(r.xml)) for n, r in loaded.resources.items()}
    assert bare != loaded.resources
    assert replace(loaded, resources=bare) == live
    assert [len(host.fence) for host in live.hosts.values()] == [2, 2, 2, 1, 2]
