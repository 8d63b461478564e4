"""The real tools write a CIB and lose a node. The imported pool must end up the same."""

import json

import pytest

from tests.importers.cibs import (
    Pacemaker,
    configuration,
    members,
    node,
    pairs,
    prefers,
    primitive,
    primitives,
)

STICKY = (
    f"<rsc_defaults>{pairs('meta_attributes', 'all', {'resource-stickiness': 1000})}</rsc_defaults>"
)


def ranked(resource, *hosts):
    return "".join(prefers(resource, host, 100 - 10 * rank) for rank, host in enumerate(hosts))


def colocated(one, other, score):
    return f'<rsc_colocation id="{one}-{other}" rsc="{one}" with-rsc="{other}" score="{score}"/>'


# Each leaves the scheduler only one answer, before and after n1 is lost.
CLUSTERS = {
    "preferences": configuration(
        primitives("ab"), ranked("a", "n1", "n3") + ranked("b", "n1", "n2", "n3")
    ),
    "an infinite preference does not bind": configuration(
        primitive("a"), prefers("a", "n1", "INFINITY") + prefers("a", "n3", 5)
    ),
    "bans": configuration(
        primitive("a"), ranked("a", "n1") + prefers("a", "n2", "-INFINITY"), more=STICKY
    ),
    "a finite negative score forbids too": configuration(
        primitive("a"), prefers("a", "n2", -10) + prefers("a", "n3", -10)
    ),
    "opt-in": configuration(
        primitives("abc"),
        ranked("a", "n1") + ranked("b", "n1", "n3") + ranked("fence", "n2"),
        properties={"symmetric-cluster": "false"},
    ),
    "a group": configuration(
        f'<group id="g">{primitives("abc")}</group>', ranked("g", "n1", "n3"), more=STICKY
    ),
    "together and apart": configuration(
        primitives("abc"),
        ranked("a", "n1", "n2")
        + ranked("c", "n2")
        + prefers("c", "n1", "-INFINITY")
        + prefers("c", "n3", "-INFINITY")
        + colocated("b", "a", "INFINITY")
        + colocated("a", "c", "-INFINITY"),
        more=STICKY,
    ),
    "a set that is kept apart": configuration(
        primitives("abc"),
        "".join(
            prefers(name, host, 100) for name, host in zip("abc", ("n3", "n2", "n1"), strict=True)
        )
        + f'<rsc_colocation id="x" score="-INFINITY">{members("s", "abc")}</rsc_colocation>',
        more=STICKY,
    ),
    "an order on something stopped": configuration(
        primitive("a", meta={"target-role": "Stopped"}) + primitives("bc"),
        ranked("c", "n1", "n2") + f'<rsc_order id="o">{members("s", "ab")}</rsc_order>',
    ),
    "utilization": configuration(
        primitive("a", uses={"memory": 8192, "cpu": 4}),
        ranked("a", "n1", "n2"),
        node("n1", {"memory": 8192, "cpu": 4})
        + node("n2", {"memory": 8192, "cpu": 2})
        + node("n3", {"memory": 9000, "cpu": 8}),
        {"placement-strategy": "utilization"},
    ),
}


def simulate(cli, pacemaker, *steps):
    imported = cli("import", "pacemaker", pacemaker.path, "--json")
    assert imported.code == 0, imported.err
    scenario = pacemaker.path.with_name("scenario.json")
    scenario.write_text(json.dumps(imported.json | {"steps": steps}))
    played = cli("simulate", scenario, "--json")
    assert played.code == 0, played.out
    return [
        {name: view["host"] for name, view in step["status"]["resources"].items()}
        for step in played.json["steps"]
    ]


@pytest.mark.parametrize("name", CLUSTERS)
def test_a_lost_node_ends_the_same(cli, tmp_path, name):
    pacemaker = Pacemaker(tmp_path / "cib.xml", CLUSTERS[name])
    before = pacemaker.settle()
    assert "n1" in before.values()
    ours = simulate(cli, pacemaker, "power-off n1")
    assert ours == [before, pacemaker.settle("--node-fail=n1")]


@pytest.mark.parametrize(("defaults", "home"), [("", "n1"), (STICKY, "n2")])
def test_stickiness_decides_whether_it_comes_home(cli, tmp_path, defaults, home):
    cluster = configuration(primitive("a"), ranked("a", "n1", "n2"), more=defaults)
    pacemaker = Pacemaker(tmp_path / "cib.xml", cluster)
    ours = simulate(cli, pacemaker, "power-off n1", "power-on n1")
    pacemaker.settle("--node-fail=n1")
    assert ours[-1] == pacemaker.settle("--node-up=n1") == {"a": home}


def test_the_threshold_moves_it_at_the_same_failure(cli, tmp_path):
    monitor = '<op id="m" name="monitor" interval="10s"/>'
    cluster = configuration(primitive("a", ops=monitor), ranked("a", "n1", "n2"))
    pacemaker = Pacemaker(tmp_path / "cib.xml", cluster)
    pacemaker.run("crm_resource", "-r", "a", "--meta", "-p", "migration-threshold", "-v", "3")
    ours = simulate(cli, pacemaker, *["crash a"] * 3)[1:]
    theirs = [pacemaker.settle("--op-inject=a_monitor_10000@n1=7") for _ in range(3)]
    assert ours == theirs == [{"a": "n1"}, {"a": "n1"}, {"a": "n2"}]


def test_a_ban_made_with_crm_resource_is_kept(cli, tmp_path):
    pacemaker = Pacemaker(
        tmp_path / "cib.xml", configuration(primitive("a"), ranked("a", "n1", "n2"))
    )
    pacemaker.run("crm_resource", "--ban", "-r", "a", "--node", "n1")
    assert simulate(cli, pacemaker) == [pacemaker.settle()] == [{"a": "n2"}]
