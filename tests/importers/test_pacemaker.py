import random
import re
import tomllib

import pytest

from reberth.events.errors import BadInput
from reberth.events.spec import Device, FenceLevel, OpSpec, RuleSpec
from reberth.services.importers.pacemaker.convert import convert
from reberth.services.poolfile import write
from reberth.services.poolfile.load import parse
from tests.importers.cibs import configuration, members, node, pairs, prefers, primitive, primitives

DOMAIN = "<domain><name>mail</name><memory unit='GiB'>4</memory><vcpu>2</vcpu></domain>"


@pytest.fixture
def imported(tmp_path):
    def read(*parts, status="", **named):
        path = tmp_path / "cib.xml"
        path.write_text(f"<cib>{configuration(*parts, **named)}<status>{status}</status></cib>")
        result = convert(path)
        assert parse(tomllib.loads(write.toml(result.spec)), None) == result.spec
        return result

    return read


def warned_of(result):
    return {warning.partition(": ")[0] for warning in result.warnings}


def test_a_plain_cluster_needs_no_warning(imported):
    result = imported(f'<group id="g">{primitives("ab")}</group>', prefers("g", "n1", 50))
    assert result.warnings == []
    assert result.spec.resources["b"].after == ("a",)
    assert result.spec.rules == {
        "g": RuleSpec("together", ("a", "b")),
        "g-n1": RuleSpec("location", ("a", "b"), False, options={"hosts": {"n1": 50}}),
    }


UNSUPPORTED = (
    f'<clone id="cl">{primitive("in-clone")}</clone>'
    f'<master id="ms"><group id="in-ms">{primitive("deep")}</group></master>'
    '<bundle id="bu"><podman image="x"/></bundle>'
    + primitive("unit", "systemd:nginx")
    + primitive("lha", "stonith:external/ssh")
    + primitive("a", meta={"multiple-active": "block"}, ops='<op id="odd" name="promote"/>')
    + primitive("b")
)
UNSUPPORTED_CONSTRAINTS = (
    '<rsc_location id="expr" rsc="a"><rule id="r" score="1"/></rsc_location>'
    '<rsc_colocation id="with-clone" rsc="a" with-rsc="cl" score="INFINITY"/>'
    '<rsc_colocation id="role" rsc="a" with-rsc="b" with-rsc-role="Promoted" score="1"/>'
    '<rsc_order id="optional" first="a" then="b" kind="Optional"/>'
    '<rsc_order id="promote" first="a" first-action="promote" then="b" then-action="start"/>'
    '<rsc_order id="itself" first="b" then="b"/>'
    '<rsc_ticket id="ticket" rsc="a" ticket="t"/>'
    '<rsc_location id="slow" rsc-pattern="(a+)+$" node="n1" score="1"/>'
    + prefers("a", "n9", 1, "gone-node")
)


def test_whatever_has_no_equivalent_is_named(imported):
    result = imported(
        UNSUPPORTED, UNSUPPORTED_CONSTRAINTS, more='<alerts><alert id="al"/></alerts>'
    )
    resources = {"cl", "ms", "bu", "unit", "lha", "a", "odd", "al"}
    constraints = set(re.findall(r'<rsc_\w+ id="([^"]+)', UNSUPPORTED_CONSTRAINTS))
    assert warned_of(result) == resources | constraints
    assert all(inner in "".join(result.warnings) for inner in ("in-clone", "in-ms", "deep"))
    assert (list(result.spec.resources), result.spec.rules) == (["a", "b"], {})


def test_failure_options_become_a_ladder(imported):
    ops = (
        '<op id="1" name="monitor" interval="PT30S" timeout="1min"/>'
        '<op id="2" name="stop" interval="0" on-fail="block"/>'
    )
    meta = {"migration-threshold": 3, "failure-timeout": "10min", "priority": 7}
    result = imported(
        primitive("a", meta=meta, ops=ops)
        + primitive("b", ops='<op id="3" name="monitor" interval="5" on-fail="ignore"/>'),
        properties={"start-failure-is-fatal": "false"},
    )
    a, b = result.spec.resources.values()
    assert (a.failure_timeout, a.priority) == (600, 7)
    assert a.ops == {
        "start": OpSpec(max_fail_restart=2),
        "stop": OpSpec(max_fail_restart=0, fail_escalation="block"),
        "monitor": OpSpec(30, 60, max_fail_restart=2),
    }
    assert b.op("monitor") == OpSpec(5, max_fail_ignore="infinity")
    assert b.op("start").max_fail_restart == "infinity"


def test_virtualdomain_becomes_libvirt_where_its_xml_is_at_hand(imported, tmp_path):
    (tmp_path / "mail.xml").write_text(DOMAIN)
    here = {"config": "/shared/mail.xml", "migration_transport": "ssh"}
    result = imported(
        primitive("a", "ocf:heartbeat:VirtualDomain", here, {"allow-migrate": "true"})
        + primitive("b", "ocf:heartbeat:VirtualDomain", {"config": str(tmp_path / "none.xml")})
        + primitive("twin", "ocf:heartbeat:VirtualDomain", here)
    )
    a, b = result.spec.resources.values()
    assert (a.driver, a.xml, a.domain, a.memory, a.migrate) == (
        "libvirt",
        DOMAIN,
        "mail",
        4096,
        "live",
    )
    assert (b.driver, b.agent, b.migrate) == ("ocf", "heartbeat:VirtualDomain", "restart")
    assert result.spec.hosts["n2"].uri == "qemu+ssh://n2/system"
    assert warned_of(result) == {"b", "twin"}


def test_templates_tags_and_shared_options_are_followed(imported):
    shared = pairs("meta_attributes", "t", {"priority": 4})
    result = imported(
        f'<template id="t" class="ocf" provider="heartbeat" type="Dummy">{shared}</template>'
        '<primitive id="a" template="t"/><primitive id="b" template="t"/>'
        '<primitive id="c" class="ocf" provider="heartbeat" type="Dummy">'
        '<meta_attributes id-ref="t-meta_attributes"/></primitive>',
        '<rsc_order id="o" first="t" then="c"/>'
        + prefers("tag", "n1", "-INFINITY")
        + '<rsc_location id="p" rsc-pattern="^[bc]$" node="n2" score="1"/>',
        more='<tags><tag id="tag"><obj_ref id="a"/><obj_ref id="c"/></tag></tags>',
    )
    assert [each.priority for each in result.spec.resources.values()] == [4, 4, 4]
    assert result.spec.resources["c"].after == ("a", "b")
    assert result.spec.rules["tag-n1"] == RuleSpec(
        "location", ("a", "c"), options={"hosts": ["n2", "n3"]}
    )
    assert result.spec.rules["p"].resources == ("b", "c")


def test_sets(imported):
    loose = 'sequential="false"'
    spec = imported(
        primitives("abcde"),
        f'<rsc_order id="o">{members("1", "ab", loose)}{members("2", "cd")}</rsc_order>'
        f'<rsc_colocation id="t" score="50">{members("3", "ab", loose)}{members("4", "c")}'
        "</rsc_colocation>"
        '<rsc_order id="down" first="e" first-action="stop" then="d" then-action="stop"/>'
        '<rsc_colocation id="racks" rsc="d" with-rsc="e" score="-INFINITY" node-attribute="rack"/>',
    ).spec
    after = {name: each.after for name, each in spec.resources.items() if each.after}
    assert after == {"c": ("a", "b"), "d": ("c",), "e": ("d",)}
    assert (set(spec.rules["t"].resources), spec.rules["t"].strict) == (set("abc"), False)
    assert spec.rules["racks"] == RuleSpec("apart", ("d", "e"), options={"by": "rack"})


def pdu(name, hosts="n1:1;n2:2"):
    return primitive(name, "stonith:fence_apc", {"ip": name, "pcmk_host_map": hosts})


BMC = {"ip": "bmc", "password": "hunter2", "action": "reboot"}
DEVICES = (
    primitive("bmc", "stonith:fence_ipmilan", BMC | {"pcmk_host_list": "n1"})
    + primitive("whose", "stonith:fence_ipmilan", {"ip": "other"})
    + pdu("left")
    + pdu("right", "n1:7")
)
TOPOLOGY = (
    '<fencing-topology><fencing-level id="l2" target="n1" index="2" devices="left,right"/>'
    '<fencing-level id="l1" target="n1" index="1" devices="bmc"/>'
    '<fencing-level id="half" target-pattern="n[2]" index="1" devices="left,right"/>'
    "</fencing-topology>"
)


def test_fence_levels_are_kept_whole_or_not_at_all(imported):
    result = imported(fence=DEVICES, more=TOPOLOGY)
    feeds = (("left", "1"), ("right", "7"))
    assert result.spec.hosts["n1"].fence == (
        FenceLevel((Device("fence_ipmilan", {"ip": "bmc", "password": "env:BMC_PASSWORD"}),)),
        FenceLevel(tuple(Device("fence_apc", {"ip": ip, "plug": plug}) for ip, plug in feeds)),
    )
    assert result.spec.hosts["n2"].fence == result.spec.hosts["n3"].fence == ()
    assert warned_of(result) == {"bmc", "half", "whose", "n2", "n3"}


def test_no_password_is_printed(cli, tmp_path):
    database = primitive("db", "ocf:heartbeat:mysql", {"replication_passwd": "hunter2"})
    (tmp_path / "cib").write_text(configuration(database, fence=DEVICES))
    ran = cli("import", "pacemaker", tmp_path / "cib")
    assert "hunter2" not in ran.out + ran.err
    assert "env:DB_REPLICATION_PASSWD" in ran.out


def history(name, state, **resources):
    def operations(listed):
        return "".join(
            f'<lrm_rsc_op operation="{op}" call-id="{call}" rc-code="{code}"/>'
            for op, call, code in listed
        )

    body = "".join(
        f'<lrm_resource id="{resource}">{operations(listed)}</lrm_resource>'
        for resource, listed in resources.items()
    )
    return f'<node_state uname="{name}" {state}><lrm>{body}</lrm></node_state>'


def test_the_latest_operation_says_where_it_runs(imported):
    started, moved_off = [("start", 1, 0)], [("monitor", 9, 0), ("migrate_to", 10, 0)]
    status = (
        history("n1", 'crmd="online"', a=moved_off, b=[("stop", 3, 1)], c=[("monitor", 2, 7)])
        + history("n2", 'crmd="offline" expected="member"', d=started)
        + history("n3", 'crmd="offline" expected="down"', e=started)
        + history("n2", 'crmd="online"', a=[("migrate_from", 4, 0), ("stop", -1, 193)])
    )
    resources = imported(primitives("abcde"), status=status).spec.resources
    assert [each.host for each in resources.values()] == ["n2", "n1", None, "n2", None]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "line 1: no element found"),
        ("node 1: n1\n", "line 1: syntax error; expected the XML of `cibadmin --query`"),
        ("<cib>\n<configuration>\n</cib>", "line 3: mismatched tag"),
        ("\n<domain/>", 'line 2: "domain" is not a CIB'),
        ('<!DOCTYPE cib [<!ENTITY e "x">]><cib>&e;</cib>', "entities are never expanded"),
        ("<cib>" * 100, "nested more than 64 deep"),
        (
            configuration(primitive("a"), prefers("a", "n1", "high")),
            'line 4: "high" is not a score',
        ),
        (configuration(nodes="<node/>"), "line 2: <node> needs the attribute uname"),
    ],
    ids=range(8),
)
def test_a_file_that_is_no_cib_gets_its_line_and_cause(cli, tmp_path, text, words):
    (tmp_path / "cib").write_text(text)
    ran = cli("import", "pacemaker", tmp_path / "cib")
    assert (ran.code, ran.out) == (2, "")
    assert words in ran.err


def test_any_cib_imports_to_a_pool_that_loads_or_is_refused_by_line(tmp_path):
    resources = UNSUPPORTED + f'<group id="g">{primitives("cd")}</group>'
    resources += primitive("e", params={"x": 1}, meta={"priority": 1}, uses={"cpu": 1, "gpu": 1})
    whole = configuration(
        resources,
        UNSUPPORTED_CONSTRAINTS
        + prefers("g", "n1", "-INFINITY")
        + f'<rsc_colocation id="x" score="-INFINITY" node-attribute="rack">{members("s", "abg")}'
        f'{members("t", "e")}</rsc_colocation><rsc_order id="y">{members("u", "age")}</rsc_order>',
        node("n1", {"cpu": 4}, {"rack": "a"}) + node("n2"),
        {"placement-strategy": "balanced", "symmetric-cluster": "false"},
        TOPOLOGY,
        DEVICES,
    )
    values = list(re.finditer(r'="([^"]*)"', whole))
    junk = [
        "",
        "a",
        "g",
        "n1",
        "é ü",
        "x" * 300,
        "-1",
        "9" * 25,
        "&#10;",
        "env:",
        "memory",
        "fence",
    ]
    chance, loaded = random.Random(1), 0
    for _ in range(400):
        text = whole
        for value in sorted(chance.sample(values, 4), key=lambda found: -found.start()):
            text = text[: value.start(1)] + chance.choice(junk) + text[value.end(1) :]
        (tmp_path / "cib").write_text(text)
        try:
            spec = convert(tmp_path / "cib").spec
        except BadInput as refusal:
            assert re.search(r"cib, line \d", refusal.message), refusal.message
        else:
            assert parse(tomllib.loads(write.toml(spec)), None) == spec
            loaded += 1
    assert loaded > 200
