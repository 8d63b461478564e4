"""The questions, asked of a file, in the shapes that outside programs rely on."""

import pytest

POOL = """
[hosts.h1]
memory = "8GiB"
[hosts.h2]
memory = "8GiB"
[hosts.h3]
memory = "8GiB"
[resources.a]
memory = "4GiB"
host = "h1"
tenant = "acme"
[resources.b]
memory = "6GiB"
host = "h2"
"""
CLASH = """
[rules.near]
type = "together"
resources = ["a", "b"]
[rules.far]
type = "apart"
resources = ["a", "b"]
"""
LEASE = """
[leases.acme]
tenants = ["acme"]
hosts = ["h1"]
start = 2030-01-01T00:00:00Z
end = 2030-02-01T00:00:00Z
"""


@pytest.fixture
def pool(tmp_path):
    def write(*more, first=""):
        (tmp_path / "pool.toml").write_text(first + POOL + "".join(more))
        return tmp_path / "pool.toml"

    return write


def test_check(cli, pool):
    ran = cli("check", pool(), "--json")
    assert (ran.code, ran.json) == (
        0,
        {"conflicts": [], "rules": {}, "warnings": [], "proven": True},
    )
    ran = cli("check", "--pool", pool(CLASH), "--json")
    assert ran.code == 3
    assert [sorted(conflict["rules"]) for conflict in ran.json["conflicts"]] == [["far", "near"]]
    ran = cli("check", pool(CLASH), "--explain")
    assert ran.code == 3
    assert "Conflict: far and near" in ran.out
    assert "set aside" in ran.out


def test_plan_fail(cli, pool):
    ran = cli("plan", "fail", "h1", "--pool", pool(), "--json")
    step = {"op": "start", "resource": "a", "to": "h3"}
    plan = {"steps": [step], "unplaced": [], "refused": None, "proven": True}
    rest = {"held": [], "stays_down": [], "assumptions": ran.json["assumptions"]}
    assert (ran.code, ran.json) == (0, plan | rest)
    assert cli("plan", "fail", "h1", "--pool", pool()).out.startswith("1. start a on h3\n")


def test_an_incomplete_plan_is_printed_all_the_same(cli, pool):
    ran = cli("plan", "fail", "h1", "h2", "--pool", pool(), "--json")
    assert (ran.code, len(ran.json["steps"])) == (3, 1)
    assert [left["code"] for left in ran.json["unplaced"]] == ["no-capacity"]


def test_plan_drain_shows_what_the_guard_would_refuse(cli, pool):
    guarded = pool(first="[pool]\ntolerate = 1\n")
    ran = cli("plan", "drain", "h1", "--pool", guarded, "--json")
    assert (ran.code, ran.json["refused"]["code"]) == (3, "would-break-failover")
    ran = cli("plan", "drain", "h1", "--pool", guarded, "--json", "--force")
    step = {"op": "migrate", "resource": "a", "from": "h1", "to": "h3"}
    assert (ran.code, ran.json["steps"]) == (0, [step])


def test_an_unknown_host_is_bad_input(cli, pool):
    for verb in ("fail", "drain"):
        ran = cli("plan", verb, "h11", "--pool", pool(), "--json")
        assert (ran.code, ran.json["error"]["code"]) == (2, "unknown-host")


def test_tolerance_takes_leases_as_of_a_time(cli, pool):
    def at(time, *more):
        found = cli("tolerance", "--pool", pool(LEASE), "--at", time, "--json", *more).json
        return found["at_least"], found["at_most"]

    assert at("2029-12-31T00:00:00Z") == (1, 1)
    assert at("2030-01-15T00:00:00Z") == (0, 0)
    assert at("2030-03-01T00:00:00Z", "--tenant", "acme")[0] == 1


def test_a_wrong_file_gets_every_problem_on_its_own_line(cli, pool):
    ran = cli("check", pool('memroy = 1\n[resources.c]\nhost = "h9"\n'))
    assert (ran.code, ran.out, len(ran.err.splitlines())) == (2, "", 3)
    [problem] = cli("check", pool("memroy = 1\n"), "--json").json["error"]["problems"]
    assert (problem["place"], problem["code"]) == ("resources.b.memroy", "unknown-key")


def test_schema_and_acl_need_no_server(cli, pool):
    assert "hosts" in cli("schema").json["properties"]
    ran = cli("acl", "--pool", pool())
    passwords = dict(line.split() for line in ran.err.splitlines()[1:])
    assert {"reberth-controller", "reberth-agent-h1", "reberth-agent-h3"} <= passwords.keys()
    assert not any(password in ran.out for password in passwords.values())


@pytest.mark.parametrize(
    "question", ["check", "simulate", "tolerance --pool", "plan fail h1 --pool"]
)
def test_only_apply_needs_the_xml_files(cli, pool, question):
    file = pool('xml = "elsewhere/b.xml"')
    ran = cli(*question.split(), file, "--json")
    assert (ran.code, "error" in ran.json) == (0, False)
    assert "cannot read the XML of b" in ran.err
    assert cli("apply", file, "--json").json["error"]["code"] == "invalid-pool"


def test_a_lack_of_room_is_named_even_where_a_rule_objects_too(cli, pool):
    rule = '[rules.here]\ntype = "location"\nresources = ["b"]\nhosts = ["h2"]'
    file = pool("needs = { gpus = 1 }\n", rule)
    [left] = cli("plan", "fail", "h2", "--pool", file, "--json").json["unplaced"]
    assert left["code"] == "no-capacity"
    assert "rule here" in left["reason"]
    assert "gpus" in left["reason"]


def test_a_guest_is_as_large_as_its_numa_cells(cli, pool):
    cells = "<cell memory='5' unit='GiB'/>" * 2
    xml = f"<domain type='kvm'><name>big</name><cpu><numa>{cells}</numa></cpu></domain>"
    file = pool(f'[resources.big]\nhost = "h3"\nxml = "{xml}"')
    ran = cli("plan", "fail", "h3", "--pool", file, "--json")
    assert (ran.code, [each["code"] for each in ran.json["unplaced"]]) == (3, ["no-capacity"])


def test_a_failure_names_what_is_not_restarted_and_what_is_assumed(cli, pool):
    file = pool('[resources.toy]\nhost = "h1"\nha = "none"')
    ran = cli("plan", "fail", "h1", "--pool", file, "--json")
    assert (ran.code, ran.json["unplaced"], ran.json["held"]) == (0, [], [])
    assert [(each["resource"], each["code"]) for each in ran.json["stays_down"]] == [
        ("toy", "ha-none")
    ]
    text = " ".join(cli("plan", "fail", "h1", "--pool", file).out.split())
    assert all(words in text for words in ("toy", *ran.json["assumptions"]))


@pytest.mark.parametrize("kind", ["xen", "lxc"])
def test_a_domain_that_qemu_does_not_run_is_refused(cli, pool, kind):
    file = pool(f"""[resources.c]\nxml = "<domain type='{kind}'><name>c</name></domain>"\n""")
    [problem] = cli("check", file, "--json").json["error"]["problems"]
    assert problem["code"] == "unsupported-domain"
