import msgspec
import pytest

from reberth.events import facts
from reberth.events.errors import BadInput
from reberth.events.orders import Need
from reberth.events.reports import Inspected, Machine
from reberth.events.spec import HostSpec, PoolSpec, ResourceSpec, Settings
from reberth.services.onboarding import adoption, doctor, reach
from reberth.services.onboarding.needs import judged
from reberth.services.poolfile.load import load
from reberth.services.projector.fold import replay

URI = "qemu+ssh://{host}/system"


def xml(name):
    return f"<domain><name>{name}</name><memory unit='GiB'>2</memory><vcpu>3</vcpu></domain>\n"


def answer(*domains, hazards=None, **keys):
    machine = Machine(8192, 4, ("libvirt",), hazards=hazards or {})
    stamp = dict.fromkeys(("boot", "incarnation", "seq", "revision"), 1)
    described = {name: xml(name) for name in domains}
    return Inspected(**stamp, id="q", domains=described, machine=machine, **keys)


def test_what_is_adopted_loads_back_the_same(tmp_path):
    answers = {"h1": answer("db", "Win 11 (test)"), "h2": answer("Win-11-test-")}
    adopted = adoption.extended(PoolSpec(), answers, URI)
    adoption.save(adopted, tmp_path / "pool.toml")
    spec = load(tmp_path / "pool.toml")
    assert (spec, adopted.flags) == (adopted.spec, [])
    assert spec.settings.mode == "observe"
    assert spec.hosts["h2"] == HostSpec(8192, 4, uri="qemu+ssh://h2/system")
    assert spec.resources["db"] == ResourceSpec(xml=xml("db"), memory=2048, cpus=3, host="h1")
    domains = {each.domain or name for name, each in spec.resources.items()}
    assert domains == {"db", "Win 11 (test)", "Win-11-test-"}


def test_whatever_would_defeat_a_failover_is_flagged(tmp_path):
    hazards = {"db": ("autostart", "managed-save")}
    answers = {
        "h1": answer("db", "twin", hazards=hazards, local={"db": ("disk /a\n[hosts.h9]",)}),
        "h2": answer("twin"),
    }
    adopted = adoption.extended(PoolSpec(), answers, URI)
    for words in ("tied to h1", "autostart", "managed-save image", "twin on h2 is left out"):
        assert any(words in flag for flag in adopted.flags)
    adoption.save(adopted, tmp_path / "pool.toml")
    spec = load(tmp_path / "pool.toml")
    assert (list(spec.hosts), list(spec.resources)) == (["h1", "h2"], ["db"])


def test_adopting_more_keeps_the_pool_as_it_is():
    known = ResourceSpec(domain="db", priority=9)
    pool = PoolSpec(Settings(mode="armed"), {"h1": HostSpec(1024)}, {"database": known})
    spec = adoption.extended(pool, {"h1": answer("db", "new")}, URI).spec
    assert (spec.settings.mode, spec.hosts) == ("armed", pool.hosts)
    assert (list(spec.resources), spec.resources["database"]) == (["database", "new"], known)


def test_an_edited_file_is_never_overwritten(tmp_path):
    (tmp_path / "pool.toml").write_text("mine")
    with pytest.raises(BadInput, match="overwritten"):
        adoption.save(
            adoption.extended(PoolSpec(), {"h1": answer("db")}, URI), tmp_path / "pool.toml"
        )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def state_of(hosts, machines, **resources):
    events = [facts.PoolChanged(settings=Settings(tolerate=1), hosts=hosts, resources=resources)]
    for name, machine in machines.items():
        events += [
            facts.HostJoined(host=name, boot=1),
            facts.HostInventoried(host=name, machine=machine),
        ]
    events += [facts.ResourceSeen(resource=name, host="h1", state="running") for name in resources]
    return replay(events)


def summary(findings):
    findings = list(findings)
    assert all(finding.remedy for finding in findings)
    return {(finding.level, finding.code, finding.subject) for finding in findings}


def test_doctor_on_agents():
    machines = {
        "h1": Machine(drivers=("libvirt",), hazards={"db": ("autostart",), "x": ("managed-save",)}),
        "h2": Machine(drivers=("libvirt",), blind={"libvirt": "frozen"}, version="0.0.1"),
        "h3": Machine(drivers=("ocf",)),
    }
    state = state_of(dict.fromkeys([*machines, "h4"], HostSpec()), machines, db=ResourceSpec())
    assert summary(doctor.agents(state)) == {
        ("problem", "autostart", "h1"),
        ("problem", "driver-down", "h2"),
        ("warning", "no-driver", "h3"),
        ("problem", "no-agent", "h4"),
        ("warning", "agent-version", ""),
    }
    assert summary([doctor.reserve(state)]) == {("problem", "overcommitted", "")}


def with_disk(path, more=""):
    devices = f"<devices><disk><source file='{path}'/></disk></devices>"
    return f"<domain type='kvm'><name>x</name>{more}{devices}</domain>"


def lacking(asked, path=None, cpu=()):
    special = {Need("disk", (path,)): (f"disk {path}",), Need("host-cpu", ("kvm", "")): cpu}
    return answer(lacks={key: special.get(need, ()) for key, need in asked.needs.items()})


def test_whatever_was_not_inspected_is_a_problem_and_clears_nothing():
    asked = reach.questions({"db": with_disk("/a"), "unseen": None})
    answers = {"fine": lacking(asked), "older": answer(), "broken": answer(error="down")}
    hosts, answers = (*answers, "slow"), judged(asked.needs, answers)
    found = reach.unchecked(asked, hosts, ["away"], answers)
    names = ("older", "broken", "slow", "away", "unseen")
    assert summary(found) == {("problem", "not-inspected", name) for name in names}
    assert reach.gathered(asked, answers) == {"db": {}}
    assert list(answers.sound) == ["fine"]


@pytest.mark.parametrize("other", [("Skylake", "+vmx"), ("Skylake",), ("EPYC", "+vmx")])
def test_unlike_cpus_hinder_only_migration(other):
    asked = reach.questions({"db": with_disk("/a", "<cpu mode='host-passthrough'/>")})
    answers = {"h1": lacking(asked, cpu=("Skylake", "+vmx")), "h2": lacking(asked, cpu=other)}
    answers = judged(asked.needs, answers)
    expected = set() if other == ("Skylake", "+vmx") else {("warning", "cpus-differ", "")}
    assert summary(reach.unlike_cpus(asked, answers)) == expected
    assert reach.gathered(asked, answers) == {"db": {}}


def test_a_question_holds_each_need_once_and_no_xml():
    rest = f"<description>{'x' * 5000}</description><cpu><model>EPYC</model></cpu>"
    asked = reach.questions({f"vm{n}": with_disk(f"/srv/vm{n}.img", rest) for n in range(2000)})
    assert len(asked.needs) == 2002
    assert len(msgspec.json.encode(asked.needs)) < 2000 * 50


def test_doctor_records_only_what_changed_about_reach():
    hosts = dict.fromkeys(("h1", "h2", "h3"), HostSpec())
    state = state_of(hosts, dict.fromkeys(hosts, Machine()), db=ResourceSpec(), web=ResourceSpec())
    replay([facts.ReachSet(resource="web", lacks={"h2": "bridge br0", "h3": "bridge br0"})], state)
    asked = reach.questions({"db": with_disk("/a"), "web": with_disk("/b")})
    answers = {"h1": lacking(asked), "h2": lacking(asked, "/a"), "h3": answer(error="down")}
    answers = judged(asked.needs, answers)
    lacks = reach.gathered(asked, answers)
    assert reach.changed(state, lacks, answers) == {"db": {"h2": "disk /a"}, "web": {"h2": None}}
    assert summary(reach.shortfalls(state, lacks, answers)) == {("problem", "out-of-reach", "db")}


@pytest.mark.parametrize("mode", ["armed", "observe"])
def test_adopting_the_first_guest_keeps_the_mode_of_a_pool_with_hosts(mode):
    pool = PoolSpec(Settings(mode=mode), {"h1": HostSpec(1024)})
    assert adoption.extended(pool, {"h1": answer("db")}, URI).spec.settings.mode == mode


def test_a_domain_that_is_shut_off_is_adopted_as_stopped_unless_it_runs_elsewhere():
    answers = {"h1": answer("db", "old", shut_off=("db", "old")), "h2": answer("db")}
    found = adoption.extended(PoolSpec(), answers, URI).spec.resources
    assert {name: (each.host, each.state) for name, each in found.items()} == {
        "db": ("h2", None),
        "old": ("h1", "stopped"),
    }


@pytest.mark.parametrize(
    "text",
    [
        '# Ours.\n[hosts.h1]\n[resources]\nnew = { domain = "db", priority = 9 }',
        '{"hosts": {"h1": {}}, "resources": {"new": {"domain": "db", "priority": 9}}}',
    ],
)
def test_adding_to_a_file_keeps_what_it_says(text, tmp_path):
    file = tmp_path / "pool"
    file.write_text(text)
    adopted = adoption.extended(PoolSpec(), {"h1": answer("db"), "h2": answer("new")}, URI)
    assert list(adoption.add_to(adopted, file, dry_run=True).resources) == ["new-2"]
    assert list(tmp_path.iterdir()) == [file]
    adoption.add_to(adopted, file)
    spec = load(file)
    assert (list(spec.hosts), spec.settings) == (["h1", "h2"], Settings())
    assert spec.resources["new"] == ResourceSpec(domain="db", priority=9)
    assert spec.resources["new-2"].xml == xml("new")
    assert text.startswith("{") or file.read_text().startswith(text)
    assert adoption.add_to(adopted, file) == PoolSpec()


def test_a_file_that_cannot_be_added_to_is_left_alone(tmp_path):
    file = tmp_path / "pool.toml"
    file.write_text("resources = { db = {} }\n")
    with pytest.raises(BadInput) as refusal:
        adoption.add_to(adoption.extended(PoolSpec(), {"h1": answer("new")}, URI), file)
    assert refusal.value.code == "cannot-add"
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "resources = { db = {} }\n")
