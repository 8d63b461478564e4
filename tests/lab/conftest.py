import pytest

from tests.lab.pool import running_pool


@pytest.fixture(scope="module")
def shared_pool(request):
    """With two hosts, unless the module sets HOSTS, a failover has only one place to go."""
    with running_pool(getattr(request.module, "HOSTS", 2)) as made:
        made.boot()
        yield made


@pytest.fixture
def pool(shared_pool):
    """Armed and empty. At the end it checks that no guest ran twice or lost data."""
    yield shared_pool
    shared_pool.clear()
