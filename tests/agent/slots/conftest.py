from contextlib import closing

import pytest

from reberth.services.agent.slots.media import Media


@pytest.fixture
def media():
    with closing(Media()) as made:
        yield made
