import pytest

from tests.machines import storage
from tests.machines.machines import Machines


@pytest.fixture(scope="session")
def site():
    """Two hosts and their NFS server. A boot takes minutes, so the tests share them."""
    with Machines("m1", "m2", "nfs") as lab:
        storage.serve(lab["nfs"])
        for name in ("m1", "m2"):
            storage.mount(lab[name], lab["nfs"])
            lab[name].install_project()
        yield lab
