"""The real tools write a CIB and lose a node. The imported pool must end up the same."""

import json

import pytest

from tests.importers.cibs import (
    Pacemaker,
    colocated,
    configuration,
    members,
    named,
    node,
    pairs,
    prefers,
    primitive,
    primitives,
    rule,
    ruled,
)

STICKY = (
    f"<rsc_defaults>{pairs('meta_attributes', 'all', {'resource-stickiness': 1000})}</rsc_defaults>"
)


def ranked(resource, *hosts):
    return "".join(prefers(resource, host, 100 - 10 * rank) for rank, host in enumerate(hosts))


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
    "opt-in by rules that name nodes": configuration(
        primitives("ab"),
        ruled("a", rule("r1", 100, named("e1", "eq", "N1")), rule("r2", 5, named("e2", "ne", "n2")))
        + ruled("b", rule("r3", 1, named("e3", "eq", "2", "#id")))
        + ranked("fence", "n2"),
        properties={"symmetric-cluster": "false"},
    ),
    "bans by rules that name nodes": configuration(
        primitives("abc"),
        ruled("a", rule("r1", "-INFINITY", named("e1", "ne", "n1")))
        + ruled("b", rule("r2", "-INFINITY", named("e2", "ne", "n1"), named("e3", "ne", "n3")))
        + ranked("b", "n1")
        + ruled("c", rule("r3", -5, named("e4", "eq", "n2"), named("e5", "eq", "n3"), joined="or"))
        + prefers("c", "n3", 6)
        + prefers("c", "n1", 50),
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


def ignored(cli, pacemaker):
    resources = cli("import", "pacemaker", pacemaker.path, "--json").json["resources"]
    return {name for name, each in resources.items() if each.get("state") == "ignored"}


@pytest.mark.parametrize("lifetime", ["forever", "reboot"])
def test_what_a_node_in_maintenance_keeps_is_ignored(cli, tmp_path, lifetime):
    cluster = configuration(primitives("ab"), ranked("a", "n1") + ranked("b", "n2"))
    pacemaker = Pacemaker(tmp_path / "cib.xml", cluster)
    pacemaker.run("crm_attribute", "-N", "n1", "-n", "maintenance", "-v", "on", "-l", lifetime)
    assert ignored(cli, pacemaker) == {"a"}
    pacemaker.set_role("Stopped", "a", "b")
    assert pacemaker.settle() == {"a": "n1", "b": None}


def order(first, then, more=""):
    return f'<rsc_order id="{first}-{then}" first="{first}" then="{then}" {more}/>'


def in_sets(tag, more, *sets):
    body = "".join(members(f"s{number}", each) for number, each in enumerate(sets))
    return f'<{tag} id="sets" {more}>{body}</{tag}>'


BINDING = 'score="INFINITY"'
DEPENDENCIES = {
    "colocations": (colocated("a", "k", "INFINITY") + colocated("b", "a", "INFINITY"), "ab"),
    "orders": (order("k", "a") + order("a", "b") + order("c", "k"), "ab"),
    "wishes": (colocated("a", "k", 500) + order("k", "b", 'kind="Optional"'), ""),
    "the clone follows": (colocated("k", "a", "INFINITY"), ""),
    "a group": (order("k", "g") + order("g", "a"), "axy"),
    "a member of a group": (order("k", "x"), "xy"),
    "an ordered set": (in_sets("rsc_order", "", "akb", "c"), "bc"),
    "a colocated set": (in_sets("rsc_colocation", BINDING, "akb"), "b"),
    "colocated sets": (in_sets("rsc_colocation", BINDING, "a", "k", "b"), "a"),
}


@pytest.mark.parametrize("name", DEPENDENCIES)
def test_what_cannot_start_without_a_clone_is_ignored(cli, tmp_path, name):
    constraints, expected = DEPENDENCIES[name]
    resources = f'{primitives("abc")}<group id="g">{primitives("xy")}</group>'
    resources += f'<clone id="k">{primitive("disk")}</clone>'
    bans = "".join(prefers("k", host, "-INFINITY") for host in ("n1", "n2", "n3"))
    pacemaker = Pacemaker(tmp_path / "cib.xml", configuration(resources, constraints + bans))
    down = {each for each, host in pacemaker.settle().items() if not host} - {"disk"}
    assert ignored(cli, pacemaker) == down == set(expected)
