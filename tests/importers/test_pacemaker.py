import random
import re
import tomllib

import pytest

from reberth.events.errors import BadInput
from reberth.events.spec import Device, FenceLevel, OpSpec, RuleSpec
from reberth.services.importers.pacemaker.convert import convert
from reberth.services.poolfile import power, write
from reberth.services.poolfile.load import parse
from tests.importers.cibs import (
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

DOMAIN = "<domain><name>mail</name><memory unit='GiB'>4</memory><vcpu>2</vcpu></domain>"


@pytest.fixture
def imported(tmp_path):
    def read(*parts, status="", **more):
        path = tmp_path / "cib.xml"
        path.write_text(f"<cib>{configuration(*parts, **more)}<status>{status}</status></cib>")
        result = convert(path)
        assert parse(tomllib.loads(write.toml(result.spec)), None) == result.spec
        assert power.unfit(result.spec.hosts) == {}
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
    resources = {"cl", "ms", "bu", "unit", "lha", "a", "b", "odd", "al"}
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


def bmc(name, hosts):
    return primitive(name, "stonith:fence_ipmilan", {"ip": "bmc", "pcmk_host_list": hosts})


@pytest.mark.parametrize(
    "shared",
    [bmc("f", "n1 n2"), bmc("f", "n1") + bmc("pasted", "n2"), pdu("f", "n1:4;n2:4")],
    ids=["listed", "pasted", "mapped"],
)
def test_one_device_for_two_nodes_is_given_to_neither(imported, shared):
    result = imported(fence=shared + pdu("sound", "n1:1;n3:3"))
    left = {
        name: [device.params["ip"] for level in host.fence for device in level.devices]
        for name, host in result.spec.hosts.items()
    }
    assert left == {"n1": ["sound"], "n2": [], "n3": ["sound"]}
    assert {"f", "n2"} <= warned_of(result)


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


def running(host, *names):
    return history(host, 'crmd="online"', **{name: [("start", 1, 0)] for name in names})


def states(result):
    return {name: each.state for name, each in result.spec.resources.items()}


OPT_IN = {"symmetric-cluster": "false"}
PINGED = named("pinged", "gt", "0", "pingd")


def test_a_rule_that_names_a_node_is_an_ordinary_location(imported):
    for score in (100, 0, -5, "-INFINITY"):
        by_rule = ruled("a", rule("r", score, named("e", "eq", "n1")), name="a-n1")
        assert imported(primitive("a"), by_rule) == imported(
            primitive("a"), prefers("a", "n1", score)
        )


def test_nested_and_shared_rules_are_followed(imported):
    either = rule("either", 1, named("1", "eq", "n1"), named("2", "eq", "n2"), joined="or")
    both = rule("both", "-INFINITY", either, named("3", "ne", "n1"))
    result = imported(primitives("ab"), ruled("a", both) + ruled("b", '<rule id-ref="both"/>'))
    assert [each.options for each in result.spec.rules.values()] == [{"hosts": ["n1", "n3"]}] * 2
    assert result.warnings == []


@pytest.mark.parametrize(
    "location",
    [
        ruled("a", rule("r", 100, PINGED)),
        ruled("a", rule("r", 100, named("e", "eq", "n2"), '<date_expression id="d"/>')),
        ruled("a", rule("loop", 100, '<rule id-ref="loop"/>')),
        ruled("a", f'<rule id="r" score-attribute="pingd">{named("e", "eq", "n2")}</rule>'),
        '<rsc_location id="p" rsc-pattern="(a+)+$" node="n2" score="1"/>',
        '<rsc_location id="role" rsc="a" node="n2" score="1" role="Unpromoted"/>',
    ],
    ids=range(6),
)
def test_a_location_that_is_left_out_stops_nothing(imported, location):
    constraints = location + prefers("a", "n2", -10)
    result = imported(primitive("a"), constraints, properties=OPT_IN, status=running("n2", "a"))
    assert states(result) == {"a": None}
    assert [each.options for each in result.spec.rules.values() if each.strict] == [
        {"hosts": ["n2"]}
    ]
    assert states(imported(primitive("a"), constraints, properties=OPT_IN)) == {"a": "ignored"}


def test_only_what_pacemaker_would_stop_is_declared_stopped(imported):
    result = imported(
        primitives("ab") + primitive("unmanaged", meta={"is-managed": "false"}),
        ruled("b", rule("r", "-INFINITY", PINGED)),
        properties=OPT_IN,
        status=running("n1", "a", "b", "unmanaged"),
    )
    assert states(result) == {"a": "stopped", "b": "stopped", "unmanaged": "ignored"}


def test_a_state_that_a_rule_decides_is_not_guessed(imported):
    by_day = pairs("meta_attributes", "day", {"target-role": "Started"}).replace(
        "<nvpair", rule("r", 0, '<date_expression id="d"/>') + "<nvpair"
    )
    stopped = pairs("meta_attributes", "all", {"target-role": "Stopped"})
    result = imported(
        primitive("a").replace("</primitive>", f"{by_day}</primitive>") + primitive("b"),
        more=f"<rsc_defaults>{stopped}</rsc_defaults>",
    )
    assert states(result) == {"a": "ignored", "b": "stopped"}


def test_what_needs_something_that_was_left_out_is_ignored_by_name(imported):
    unit = primitive("unit", "systemd:nfs")
    result = imported(
        f'<clone id="pair">{primitive("disk")}</clone><bundle id="box"/>{primitives("abcd")}'
        f'<group id="g">{primitive("before")}{unit}{primitive("behind")}</group>'
        f'<clone id="fences">{pdu("left")}</clone>',
        '<rsc_colocation id="1" rsc="a" with-rsc="pair" with-rsc-role="Promoted" score="INFINITY"/>'
        '<rsc_ticket id="2" rsc="b" ticket="site"/><rsc_order id="3" first="fences" then="d"/>'
        + colocated("c", "tag", "INFINITY"),
        more='<tags><tag id="tag"><obj_ref id="box"/></tag></tags>',
    )
    causes = {"a": "pair", "b": "site", "c": "box", "behind": "unit"}
    assert states(result) == dict.fromkeys(causes, "ignored") | {"d": None, "before": None}
    for name, cause in causes.items():
        assert any(each.startswith(f"{name}: ") and cause in each for each in result.warnings)


@pytest.mark.parametrize(("symmetrical", "state"), [("true", "ignored"), ("false", None)])
def test_an_order_of_stops_implies_one_of_starts(imported, symmetrical, state):
    result = imported(
        f'<clone id="k">{primitive("disk")}</clone>{primitive("a")}',
        f'<rsc_order id="o" first="a" first-action="stop" then="k" symmetrical="{symmetrical}"/>',
    )
    assert states(result) == {"a": state}


def test_what_is_on_a_node_in_maintenance_or_on_no_host_is_ignored(imported):
    result = imported(
        primitives("abc"),
        nodes=node("n1", attributes={"maintenance": "true"}) + node("n2") + node("n3"),
        status=running("n1", "a") + running("remote1", "b") + running("n2", "c"),
    )
    assert states(result) == {"a": "ignored", "b": "ignored", "c": None}
    assert warned_of(result) == {"n1", "a", "b"}
    assert "drain" not in "".join(result.warnings)


@pytest.mark.parametrize(
    ("properties", "warned"),
    [
        ({"fencing-enabled": "true"}, set()),
        ({"fencing-enabled": "false"}, {"fencing-enabled"}),
        ({"stonith-enabled": "false"}, {"stonith-enabled"}),
        ({"stonith-enabled": "false", "fencing-enabled": "true"}, set()),
    ],
)
def test_fencing_is_switched_off_under_either_name(imported, properties, warned):
    assert warned_of(imported(properties=properties)) == warned


@pytest.mark.parametrize("agent", ["fence_scsi", "fence_sbd", "fence_sanbox2"])
def test_an_agent_that_cuts_no_power_is_left_out(imported, agent):
    result = imported(fence=primitive("f", f"stonith:{agent}", {"pcmk_host_list": "n1"}))
    assert (result.spec.hosts["n1"].fence, "f" in warned_of(result)) == ((), True)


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
        + ruled("e", rule("ra", 5, named("ea", "ne", "n1")), rule("rb", -9, '<rule id-ref="ra"/>'))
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
