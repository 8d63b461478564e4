import json

import pytest

from reberth.events.spec import HostSpec, OpSpec, ResourceSpec, RuleSpec
from reberth.services.importers.proxmox.convert import convert

GIB = 2**30
RULES = """\
# Managed by hand.
node-affinity: near-storage
\tcomment Fast disks%3A n1%0Afirst
\tresources vm:100,ct:200
\tnodes n1:2;n2
\tstrict

resource-affinity: replicas
\tresources vm:100 vm:101
\taffinity negative
\tdisable 0

colocation: pair
\tservices vm:101,vm:102
\taffinity together
\tstrict 0
\tstate enabled
"""
RESOURCES = """\
vm: 100
\tmax_restart 3
\tmax_relocate 2

vm: 101
\tgroup east
\tstate disabled

ct: 200
\tfailback 0
"""
GROUPS = "group: east\n\tnodes n2,n3\n\trestricted 1\n\tnofailback 1\n"
STOCK = [
    *({"type": "node", "node": f"n{n}", "maxmem": 64 * GIB + 5, "maxcpu": 8} for n in (1, 2, 3)),
    {"type": "qemu", "vmid": 100, "node": "n1", "maxmem": GIB, "maxcpu": 2, "status": "running"},
    {"type": "lxc", "vmid": 300, "node": "n2", "maxmem": GIB, "maxcpu": 0.5, "status": "running"},
    {"type": "qemu", "vmid": 301, "node": "n2", "status": "stopped"},
    {"type": "qemu", "vmid": 9000, "node": "n2", "template": 1},
    {"type": "storage", "node": "n1", "storage": "local", "status": "available"},
]


@pytest.fixture
def saved(tmp_path):
    def save(*texts, **how):
        paths = [tmp_path / f"file{number}" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, **how)
        return paths

    return save


def test_the_four_files_under_any_name(saved):
    spec, warnings = convert(saved(GROUPS, RULES, json.dumps(STOCK), RESOURCES))
    assert spec.hosts == dict.fromkeys(("n1", "n2", "n3"), HostSpec(65536, 8))
    assert spec.rules == {
        "near-storage": RuleSpec(
            "location",
            ("vm:100", "ct:200"),
            comment="Fast disks: n1\nfirst",
            options={"hosts": {"n1": 2, "n2": 0}},
        ),
        "replicas": RuleSpec("apart", ("vm:100", "vm:101"), enabled=False),
        "pair": RuleSpec("together", ("vm:101", "vm:102"), strict=False),
        "east": RuleSpec("location", ("vm:101",), options={"hosts": ["n2", "n3"]}),
    }
    once, thrice = ({"start": OpSpec(max_fail_restart=count)} for count in (1, 3))
    assert spec.resources == {
        "vm:100": ResourceSpec(memory=1024, cpus=2, host="n1", failback=True, ops=thrice),
        "vm:101": ResourceSpec(state="stopped", ops=once),
        "vm:102": ResourceSpec(failback=True),
        "ct:200": ResourceSpec(migrate="restart", ops=once),
        "ct:300": ResourceSpec(memory=1024, cpus=1, host="n2", ha="none", migrate="restart"),
        "vm:301": ResourceSpec(ha="none", state="stopped"),
    }
    assert warnings == ["vm:100: max_relocate has no equivalent and was left out"]


@pytest.mark.parametrize(
    "retyped",
    [
        lambda text: "\ufeff" + text.replace("\n", " \r\n"),
        lambda text: text.replace("\t", "    "),
        lambda text: text.replace("\t", ""),
        lambda text: text.replace("\n\n", "\n").rstrip(),
    ],
)
def test_retyped_files_read_the_same(saved, retyped):
    clean = convert(saved(RULES, RESOURCES, GROUPS))
    assert convert(saved(*map(retyped, (RULES, RESOURCES, GROUPS)), newline="")) == clean


def test_contradictory_rules_are_kept_for_check_to_name(cli, saved, tmp_path):
    ties = {"ad": "positive", "be": "positive", "de": "positive", "ab": "negative"}
    rules = "\n".join(
        f"resource-affinity: {name}\n\taffinity {affinity}\n"
        f"\tresources {','.join(f'vm:{ord(letter)}' for letter in name)}\n"
        for name, affinity in ties.items()
    )
    imported = cli("import", "proxmox", *saved(rules), "--hosts", "n1,n2,n3")
    (tmp_path / "pool.toml").write_text(imported.out)
    checked = cli("check", tmp_path / "pool.toml", "--json")
    assert checked.code == 3
    assert [set(conflict["rules"]) for conflict in checked.json["conflicts"]] == [set(ties)]


def test_a_node_that_has_left_is_no_spare_room(saved):
    rule = "node-affinity: r\n resources 100\n nodes n9\n"
    spec, warnings = convert(saved(rule, json.dumps({"data": STOCK})))
    assert spec.hosts["n9"] == HostSpec(memory=0, cpus=0)
    assert warnings[0].startswith("n9: ")


def avoiding(nodes, more=""):
    return f"node-affinity: r\n resources vm:100\n nodes {nodes}\n affinity negative\n{more}"


@pytest.mark.parametrize("strict", [False, True])
def test_avoiding_a_node_means_using_the_others(saved, strict):
    spec, warnings = convert(saved(avoiding("n3", f" strict {strict:d}")), ["n1", "n2", "n3"])
    assert spec.rules == {
        "r": RuleSpec("location", ("vm:100",), strict, options={"hosts": ["n1", "n2"]})
    }
    assert warnings == []


def test_the_others_include_nodes_that_are_named_later(saved):
    spec, _ = convert(saved(avoiding("n2"), GROUPS))
    assert spec.rules["r"].options == {"hosts": ["n3"]}


@pytest.mark.parametrize(
    ("nodes", "hosts"), [("n1,n2", None), ("n9", ["n1", "n2"]), ("n1:2", ["n2"])]
)
def test_avoiding_all_nodes_or_a_stranger_or_by_priority_is_warned_of(saved, nodes, hosts):
    spec, [warning] = convert(saved(avoiding(nodes)), ["n1", "n2"])
    assert (list(spec.hosts), warning[:3]) == (["n1", "n2"], "r: ")
    assert [each.options["hosts"] for each in spec.rules.values()] == ([hosts] if hosts else [])


def test_an_empty_file_is_named(saved):
    empty, groups = saved("\n", GROUPS)
    assert f"{empty}: is empty" in convert([empty, groups]).warnings


def test_a_folder_is_searched(tmp_path):
    (tmp_path / "rules.cfg").write_text(RULES)
    (tmp_path / "manager_status").write_text("{}")
    assert list(convert([tmp_path]).spec.rules) == ["near-storage", "replicas", "pair"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<cib/>", "line 1: expected a header"),
        ("dir: local\n\tpath /x", 'line 1: "dir" is no type of HA section'),
        ("vm: 100\n\nstate started", "line 3: expected a header"),
        ("vm: web", "line 1: a guest's id is a number"),
        ("vm: 1\n state runing", "line 2: vm:1 needs state to be one of"),
        ("vm: 1\n failback perhaps", "line 2: failback is 0 or 1"),
        ("vm: 1\n state started\n state stopped", "line 3: vm:1 has state twice"),
        ("vm: 1\nvm: 1", "line 2: vm:1 was already defined"),
        ("node-affinity: r\n nodes n1", "line 1: r lists no resources"),
        ("node-affinity: r\n resources vm:1\n nodes n1:high", "line 3: expected node or node:"),
        ("resource-affinity: r\n resources vm:1", "line 1: r needs affinity"),
        ('[\n{"type": }]', "line 2: not valid JSON"),
        ('{"hosts": {}}', "is not the JSON of `pvesh"),
        ('[{"type": "qemu", "node": "n1"}]', "no `vmid`"),
        ('[{"type": "node", "node": "n1", "maxmem": NaN}]', "maxmem"),
        ('[{"type": "noed", "node": "n1", "maxmem": 1}]', "is no node or guest"),
        ("[" * 100_000, "is not the JSON"),
    ],
    ids=range(17),
)
def test_a_file_that_is_not_what_it_claims(cli, saved, text, words):
    ran = cli("import", "proxmox", *saved(text))
    assert (ran.code, ran.out) == (2, "")
    assert words in ran.err
