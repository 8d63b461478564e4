import json

import pytest

pytestmark = pytest.mark.live


def test_post_waits_for_a_leaders_answers(cluster):
    cluster.boot(["h1"])
    lines = '{"type": "cordon", "id": "a", "host": "h9"}\n{"type": "cordon", "host": "h1"}\n'
    ran = cluster.cli("post", "--json", stdin=lines)
    refused = json.loads(ran.stdout)["refused"]
    assert (ran.returncode, list(refused), refused["a"]["code"]) == (0, ["a"], "unknown-host")
    assert cluster.status().hosts["h1"].service == "cordoned"
