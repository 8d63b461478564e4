"""`plan fail` on a live pool is checked against what then happens."""

import pytest

from reberth.events import chain
from reberth.services import forecast
from reberth.services.projector.fold import replay
from tests.audit.stories import played

POOL = """
[hosts]
h1 = { fence = [{ agent = "fence_ipmilan" }] }
h2 = {}
h3 = { fence = [{ agent = "fence_ipmilan" }] }
[resources]
a = { host = "h1" }
b = { host = "h2" }
toy = { host = "h1", ha = "none" }
old = { host = "h1", state = "ignored" }
"""
LEFT = {"toy": "ha-none", "old": "not-wanted"}


@pytest.mark.parametrize(
    ("before", "host", "down"),
    [
        ("arm", "h1", LEFT),
        ("arm", "h2", {"b": "no-fence-device"}),
        ("disarm", "h1", LEFT | {"a": "not-armed"}),
        ("virt-install new on h3", "h3", {"new": "unprotected"}),
    ],
)
def test_what_is_said_to_stay_down_does(tmp_path, before, host, down):
    file = tmp_path / "story.toml"
    file.write_text(f'steps = ["{before}", "power-off {host}", "wait 5min"]{POOL}')
    entries, (_, then, _, after) = played(file)
    found = forecast.of_live_pool(replay(chain.decode_all(entries[: then.position])), [host], True)
    assert {each.resource: each.code for each in (*found.held, *found.stays_down)} == down
    not_running = {name for name, view in after.resources.items() if view.state != "running"}
    assert not_running == down.keys() - {"new"}
