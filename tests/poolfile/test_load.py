import json
import os
import tomllib
from pathlib import Path

import jsonschema
import pytest

from reberth.events.errors import BadInput
from reberth.events.spec import (
    Device,
    FenceLevel,
    HostSpec,
    LeaseSpec,
    PoolSpec,
    ResourceSpec,
    RuleSpec,
    Settings,
)
from reberth.services.poolfile import keys, validate, write
from reberth.services.poolfile.diff import diff
from reberth.services.poolfile.load import load, load_change, parse, read_document
from reberth.services.poolfile.problems import MOST_PROBLEMS, InvalidPool
from reberth.services.poolfile.schema import json_schema

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples").glob("*.toml"))
BASE = "[hosts.kvm1]\n[hosts.kvm2]\n[resources.db1]\n[resources.db2]\n"
XML = "<domain><name>{}</name><uuid>{}</uuid><memory>2097152</memory><vcpu>2</vcpu></domain>"


def pool(text, now=0.0):
    return parse(tomllib.loads(text), None, now)


def problems(text, now=0.0):
    with pytest.raises(InvalidPool) as refusal:
        pool(text, now)
    return refusal.value.problems


def fenced(params):
    return f'[hosts.h]\nfence = [{{ agent = "fence_x", params = {{ {params} }} }}]'


def lease(name="a", **keys):
    lines = [f"{key} = {value}" for key, value in ({"hosts": '["kvm1"]'} | keys).items()]
    return "\n".join([f"[leases.{name}]", 'tenants = ["acme"]', *lines, ""])


# fmt: off
WRONG = [
    ("[host.a]", "host", "did you mean hosts?"),
    ("[hosts.a]\nmemroy = 1", "hosts.a.memroy", "did you mean memory?"),
    ("[hosts.kvm3.example.org]", "hosts.kvm3.example", "is one name, quote it"),
    ('[hosts."a b"]', 'hosts."a b"', "not a valid name"),
    ('[hosts.a]\nmemory = "lots"', "hosts.a.memory", 'write "32GiB"'),
    ("[hosts.a]\ncpus = -1", "hosts.a.cpus", "whole number"),
    ("[hosts.a]\ncapacity = { memory = 1 }", "hosts.a.capacity.memory", "key of its own"),
    ('[resources.a]\nhost = "kvn1"', "resources.a.host", "did you mean kvm1?"),
    ('[resources.a]\nafter = ["db11"]', "resources.a.after", "did you mean db1?"),
    ('[resources.a]\nafter = ["a"]', "resources.a.after", "a after a"),
    ('[resources.a]\nafter = ["b"]\n[resources.b]\nafter = "a"', "resources.a.after", "a after b"),
    ('[resources.a]\nha = "restrat"', "resources.a.ha", "did you mean restart?"),
    ('[resources.a]\ndriver = "proces"\ncommand = ["x"]', "resources.a.driver", "mean process?"),
    ('[resources.a]\ncommand = ["x"]', "resources.a.command", 'set driver = "process"'),
    ('[resources.a]\ndriver = "ocf"', "resources.a.agent", "needs this key"),
    ('[resources.a]\ndriver = "ocf"\nagent = "../x:y"', "resources.a.agent", "provider:type"),
    ('[resources.a]\ndriver = "process"\ncommand = "a | b"', "resources.a.command", "a list"),
    ('[resources.a]\ndomain = "db1"', "resources.a", "same name as that of db1"),
    ('[resources.a]\nxml = "a.xml"', "resources.a.xml", "give the XML itself"),
    ('[resources.a]\nxml = "<domain>"', "resources.a.xml", "line 1"),
    ('[resources.a]\nxml = "<network/>"', "resources.a.xml", "not a domain"),
    ('[resources.a]\nxml = "<!DOCTYPE d []><domain/>"', "resources.a.xml", "DOCTYPE"),
    (f'[resources.a]\ndomain = "x"\nxml = "{XML.format("y", 1)}"', "resources.a.domain", "y"),
    ("".join(f'[resources.{n}]\nxml = "{XML.format(n, 1)}"\n' for n in "ab"),
     "resources.b", "same UUID as that of a"),
    ("[resources.a]\nfailure-timeout = 1\nfailure_timeout = 2",
     "resources.a.failure-timeout", "twice"),
    ("[resources.a]\nmigration-threshold = 3",
     "resources.a.migration-threshold", "max-fail-restart = 2"),
    ('[resources.a.ops.stop]\non_fail = "Block"',
     "resources.a.ops.stop.on_fail", 'max-fail-restart = 0 and fail-escalation = "block"'),
    ("[pool]\nstart-failure-is-fatal = false", "pool.start-failure-is-fatal", "ops.start"),
    ("[resources.a.ops.moniter]", "resources.a.ops.moniter", "did you mean monitor?"),
    ("[resources.a.ops.start]\ninterval = 1", "resources.a.ops.start.interval", "only monitor"),
    ("[resources.a.ops.stop]\ntimeout = 0", "resources.a.ops.stop.timeout", "too short"),
    ('[pool]\nheartbeat = "3s"\nhost-timeout = "5s"', "pool.host-timeout", "6 s"),
    ("[pool]\nnotify = [{}]", "pool.notify[1]", "either a webhook or a command"),
    ('[pool]\nnotify = [{ webhook = "ftp://x" }]', "pool.notify[1].webhook", "https://"),
    (fenced('Action = "reboot"'), "hosts.h.fence[1].params.Action", "always fenced with off"),
    (fenced(r'ip = "a\naction=reboot"'), "hosts.h.fence[1].params.ip", "line break"),
    (fenced('"action=on" = 1'), 'hosts.h.fence[1].params."action=on"', "letters"),
    ("[hosts.h]\nfence = [{ all = [] }]", "hosts.h.fence[1]", "proves nothing"),
    ("[hosts.h]\nfence = [{ params = {} }]", "hosts.h.fence[1].agent", "required"),
    ('[hosts.h]\nfence = [{ agent = "x", watchdog = true }]', "hosts.h.fence[1]", "split it"),
    ('[rules.r]\nresources = ["db1"]', "rules.r.type", "required"),
    ('[rules.r]\ntype = "apart"', "rules.r.resources", "required"),
    ('[rules.r]\ntype = "appart"\nresources = ["db1"]', "rules.r.type", "did you mean apart?"),
    ('[rules.r]\ntype = "apart"\nresources = ["db1", "db1"]', "rules.r.resources", "more than"),
    ('[rules.r]\ntype = "apart"\nresources = ["db1"]\nstrcit = 1', "rules.r.strcit", "strict?"),
    ('[rules.r]\ntype = "location"\nresources = ["db1"]\nhosts = "kvn2"', "rules.r.hosts", "kvm2?"),
    (lease(hosts='["kvm9"]'), "leases.a.hosts", "no host kvm9"),
    (lease(count=1), "leases.a", "not both"),
    (lease(start="2030-01-01T00:00:00"), "leases.a.start", "no time zone"),
    (lease(start="2030-02-01T00:00:00Z", end="2030-01-01T00:00:00Z"), "leases.a.end", "after"),
    (lease("old") + lease("new"), "leases.new", "overlaps the lease old on kvm1"),
    (lease("acme") + '[resources.a]\nreservation = "acne"', "resources.a.reservation", "acme?"),
    (lease() + '[resources.r]\ntenant = "acme"\nreservation = "a/2"',
     "resources.r.reservation", "a has 1 host"),
    (lease() + '[resources.r]\ntenant = "acme2"\nreservation = "a"',
     "resources.r.reservation", "is for acme"),
]
# fmt: on


@pytest.mark.parametrize(("text", "place", "words"), WRONG)
def test_one_fault_is_one_problem_with_its_place_and_a_remedy(text, place, words):
    [problem] = problems(BASE + text)
    assert problem.place == place
    assert words in problem.message


def test_every_problem_is_told_at_once():
    found = problems(
        '[hosts.a]\nmemory = "x"\ncpu = 1\n[resources.r]\nhost = "b"\nafter = ["r"]\n'
        '[rules.x]\ntype = "apart"\nresources = ["r", "s"]'
    )
    codes = ["bad-size", "unknown-key", "unknown-host", "after-cycle", "unknown-resource"]
    assert [problem.code for problem in found] == codes


@pytest.mark.parametrize(
    "text",
    [
        fenced('password = "hunter2"'),
        fenced('snmp_priv_passwd = "hunter2"'),
        fenced('password = "env:hunter2!"'),
        fenced(r'password = "hunter2\n"'),
        fenced('password = ["hunter2"]'),
        '[pool]\nnotify = [{ webhook = "https://me:hunter2@localhost/" }]',
        '[resources.a]\ndriver = "ocf"\nagent = "a:b"\nparams = { db_passwd = "hunter2" }',
        '[hosts.h]\nuri = "qemu+ssh://me:hunter2@h/system"',
    ],
)
def test_a_literal_secret_is_refused_and_not_repeated(text):
    [problem] = problems(text)
    assert "hunter2" not in str(problem)


def test_leases_may_follow_each_other_on_a_host():
    first = lease("first", end="2030-01-01T00:00:00Z")
    assert pool(BASE + first + lease("next", start="2030-01-01T00:00:00Z")).leases
    assert problems(BASE + first + lease("open"), now=1893455999)[0].code == "lease-overlap"
    assert pool(BASE + first + lease("open"), now=1893456000).leases


def test_keys_are_forgiving_and_chosen_names_are_exact():
    spec = pool(
        '[pool]\nMode = "Observe"\nhost_timeout = "1min"\n'
        "[hosts.My_host-1]\nlabels = { Power_feed-id = 1 }\nfence = { watchdog = true }\n"
        '[resources.a]\ndriver = "OCF"\nagent = "ocf:heartbeat:Dummy"\nha = "Best_Effort"\n'
        'params = { a_b = 1, a-b = true }\nfailure-timeout = 0\nfailback = "yes"'
    )
    assert spec.settings == Settings(mode="observe", host_timeout=60)
    assert spec.hosts == {
        "My_host-1": HostSpec(
            labels={"Power_feed-id": "1"}, fence=(FenceLevel(watchdog="/dev/watchdog"),)
        )
    }
    assert spec.resources["a"] == ResourceSpec(
        driver="ocf",
        agent="heartbeat:Dummy",
        ha="best-effort",
        params={"a_b": "1", "a-b": "true"},
        failback=True,
    )


def test_xml_is_stored_and_fills_in_what_is_left_out(tmp_path):
    (tmp_path / "a.xml").write_text(XML.format("Mail server", 1), encoding="utf-8-sig")
    (tmp_path / "pool.toml").write_text('[resources.a]\nxml = "a.xml"\ncpus = 0')
    spec = load(tmp_path / "pool.toml")
    assert spec.resources["a"] == ResourceSpec(
        xml=XML.format("Mail server", 1), domain="Mail server", memory=2048, cpus=0
    )
    assert pool(write.toml(spec)) == spec


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: None])
def test_xml_that_is_no_file(tmp_path, make):
    make(tmp_path / "a.xml")
    with pytest.raises(InvalidPool, match=r"resources\.a\.xml: .*a\.xml"):
        parse({"resources": {"a": {"xml": "a.xml"}}}, tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    spec = load(ROOT / "examples/three-hosts.toml")
    for text in (write.toml(spec), json.dumps(write.document(spec), indent=2)):
        (tmp_path / "pool").write_text(text, encoding=encoding, newline=newline)
        assert load(tmp_path / "pool") == spec


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[hosts.a]\nmemory = 32GiB", "line 2"),
        (b'{"hosts": {"a": {}, "a": {}}}', '"a" appears twice'),
        (b"[{}]", "a list"),
        (b"# ok\n# caf\xe9\n", "line 2: not valid text"),
        (b"a = " + b"[" * 100_000, "nested too deeply"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (b"a." * 100_000 + b"a = 1", "nested too deeply"),
        (b"a = " + b"9" * 100_000, "not valid TOML"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, words):
    (tmp_path / "pool").write_bytes(content)
    with pytest.raises(BadInput, match=words):
        load(tmp_path / "pool")


@pytest.mark.parametrize("content", ["", "\ufeff\r\n", "# nothing\n", "{}"])
@pytest.mark.parametrize("read", [load, load_change])
def test_an_empty_file_is_not_taken_for_an_empty_pool(tmp_path, read, content):
    (tmp_path / "pool").write_bytes(content.encode())
    with pytest.raises(BadInput) as caught:
        read(tmp_path / "pool")
    assert caught.value.code == "empty-file"
    (tmp_path / "pool").write_text("[pool]")
    assert not load(tmp_path / "pool").hosts


@pytest.mark.parametrize(
    ("content", "named"), [("a =\u00a01", "U+00A0"), ("{\u201cpool\u201d: {}}", "U+201C")]
)
def test_a_character_that_only_looks_right_is_named(tmp_path, content, named):
    (tmp_path / "pool").write_bytes(content.encode())
    with pytest.raises(BadInput) as caught:
        load(tmp_path / "pool")
    assert (caught.value.code, named in caught.value.message) == ("bad-syntax", True)


def test_limits(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(129 * 2**20)
    with pytest.raises(BadInput, match="128 MiB") as caught:
        load(tmp_path / "huge")
    assert caught.value.code == "too-large"
    hosts = {f"h{n}": {} for n in range(keys.LIMITS["hosts"] + 1)}
    with pytest.raises(InvalidPool, match=r"1 problem:\n  hosts: 5,001 entries are over"):
        parse({"hosts": hosts, "resources": {"a": {"host": "h1"}}}, None)
    with pytest.raises(InvalidPool, match=f"{MOST_PROBLEMS} problems or more"):
        parse({"resources": {f"r{n}": {"after": [f"x{n}"]} for n in range(3000)}}, None)


def test_a_typed_spec_gets_the_checks_of_a_file():
    spec = PoolSpec(
        Settings(heartbeat=float("nan")),
        {"h": HostSpec(memory=-1, fence=(FenceLevel((Device("x", {"ip": "a\nb"}),)),))},
        {"a b": ResourceSpec(), "c": ResourceSpec(xml="/etc/passwd")},
        {"r": RuleSpec("apart", ("gone",))},
        {"l": LeaseSpec(("t",), ("h",), end=1e300)},
    )
    assert [problem.place for problem in validate.problems(spec)] == [
        "pool.heartbeat",
        "hosts.h.memory",
        "hosts.h.fence[1].params.ip",
        'resources."a b"',
        "leases.l.end",
        "resources.c.xml",
        "rules.r.resources",
    ]


def test_a_change_answers_only_for_its_own_problems():
    old = PoolSpec(resources={"a": ResourceSpec()}, rules={"r": RuleSpec("uninstalled", ("a",))})
    new = PoolSpec(resources=old.resources, rules=old.rules | {"s": RuleSpec("apart", ("b",))})
    assert [problem.place for problem in validate.problems(new, since=old)] == ["rules.s.resources"]


def test_a_diff_reads_like_the_file():
    old = pool(BASE + 'memory = "8G"\nha = "none"')
    new = pool(
        "[pool]\ntolerate = 1\n[hosts.kvm1]\n[resources.db1]\n[resources.db3]\n[resources.db2]\n"
        'memory = "16G"\nops.stop.timeout = 60'
    )
    assert list(map(str, diff(old, new))) == [
        "~ pool: tolerate 0 -> 1",
        "- host kvm2",
        "+ resource db3",
        '~ resource db2: memory "8GiB" -> "16GiB"; ha "none" -> "restart"; '
        'ops.stop.timeout unset -> "1min"',
    ]
    assert diff(new, new) == []


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_examples_load_and_fit_the_schema(path):
    jsonschema.validate(write.document(load(path)), json_schema())
    jsonschema.validate(json.loads(json.dumps(read_document(path), default=str)), json_schema())


def test_the_schema_catches_a_misspelt_key():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"hosts": {"a": {"memroy": 1}}}, json_schema())


@pytest.mark.parametrize(
    "record", [keys.SETTINGS, keys.HOST, keys.RESOURCE, keys.OP, keys.LEASE, keys.NOTIFIER]
)
def test_every_field_of_the_spec_has_a_documented_key(record):
    manual = (ROOT / "docs/pool-file.md").read_text()
    assert set(record.keys) == set(record.struct.__struct_fields__) - {"stored_xml"}  # The log's.
    assert [key for key in record.keys if f"`{key.replace('_', '-')}`" not in manual] == []


def test_a_lease_needs_only_its_tenants():
    spec = parse({"hosts": {"kvm1": {}}, "leases": {"a": {"tenants": ["acme"]}}}, None)
    assert spec.leases["a"].count == 1


def test_guest_state_is_an_absolute_directory_or_empty_for_the_default():
    for written, read in (("/srv/vms/state", "/srv/vms/state"), ("", None)):
        assert parse({"pool": {"guest-state": written}}, None).settings.guest_state == read
    for wrong in ("state", "~/state", "/srv\n/state", True):
        with pytest.raises(InvalidPool) as raised:
            parse({"pool": {"guest-state": wrong}}, None)
        assert [problem.code for problem in raised.value.problems] == ["bad-value"]


def test_a_file_that_is_only_asked_about_warns_of_a_fence_that_apply_would_refuse(tmp_path):
    path, warnings = tmp_path / "pool.toml", []
    path.write_text('[hosts]\nkvm1 = { fence = [{ agent = "fence_scsi" }] }\nkvm2 = {}\n')
    load(path, 0.0, warn=warnings.append)
    assert ["kvm1" in each and "kvm2" not in each for each in warnings] == [True]
