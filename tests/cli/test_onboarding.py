import pytest

from reberth.events import facts
from reberth.events.errors import BadInput
from reberth.events.reports import Inspected, Machine
from reberth.events.spec import Device, FenceLevel, HostSpec, PoolSpec, ResourceSpec, Settings
from reberth.services.onboarding import adoption, doctor, fences, reach
from reberth.services.poolfile.load import load
from reberth.services.projector.fold import replay
from tests import needs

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


def test_doctor_asks_real_fence_agents(tmp_path):
    agent = needs.program("fence_dummy")

    def host(name, power, **params):
        (tmp_path / name).write_text(power)
        device = Device(agent, {"status_file": str(tmp_path / name), **params})
        return HostSpec(fence=(FenceLevel((device,)),))

    hosts = {
        "good": host("good", "on"),
        "miswired": host("miswired", "off"),
        "secret": host("secret", "on", password=f"file:{tmp_path}/absent"),
        "broken": HostSpec(fence=(FenceLevel((Device(str(tmp_path / "fence_absent")),)),)),
        "bare": HostSpec(),
    }
    assert summary(fences.examine(state_of(hosts, dict.fromkeys(hosts, Machine())))) == {
        ("problem", "no-fence", ""),
        ("problem", "fence-wrong", "miswired"),
        ("warning", "fence-unchecked", "secret"),
        ("problem", "fence-broken", "broken"),
    }
    assert (tmp_path / "good").read_text() == "on"


def test_doctor_records_only_what_changed_about_reach():
    hosts = dict.fromkeys(("h1", "h2", "h3"), HostSpec())
    state = state_of(hosts, dict.fromkeys(hosts, Machine()), db=ResourceSpec(), web=ResourceSpec())
    replay([facts.ReachSet(resource="web", lacks={"h2": "bridge br0", "h3": "bridge br0"})], state)
    answers = {"h1": answer(), "h2": answer(lacks={"db": ("disk /a",)}), "h3": answer(error="down")}
    lacks = reach.gathered(("db", "web"), answers)
    assert reach.changed(state, lacks) == {"db": {"h2": "disk /a"}, "web": {"h2": None}}
    assert summary(reach.shortfalls(state, lacks)) == {("problem", "out-of-reach", "db")}


@pytest.mark.parametrize("mode", ["armed", "observe"])
def test_adopting_the_first_guest_keeps_the_mode_of_a_pool_with_hosts(mode):
    pool = PoolSpec(Settings(mode=mode), {"h1": HostSpec(1024)})
    assert adoption.extended(pool, {"h1": answer("db")}, URI).spec.settings.mode == mode
