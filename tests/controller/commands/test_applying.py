"""`apply` changes what the file says, and nothing else."""

from contextlib import nullcontext

import msgspec
import pytest
from msgspec import structs

from reberth.events import posting
from reberth.events.commands import AddRule, Apply, Command
from reberth.events.reports import Seen
from reberth.events.spec import DEFAULTS, HostSpec, Notifier, PoolSpec, RuleSpec, Settings
from reberth.services.cli import server
from reberth.services.cli.commands.pool import export
from reberth.services.cli.parsing import commands_of
from reberth.services.poolfile.problems import InvalidPool
from tests.controller.commands.test_guarded_commands import Console

LIVE = Settings(
    tolerate=1,
    allow_overcommit=True,
    heartbeat=4,
    host_timeout=60,
    notify=(Notifier(command=("page",)),),
    guest_state="/srv/state",
)
HOSTS = "[hosts.h1]\n[hosts.h2]\n"
XML = "<domain><name>pg</name><memory unit='MiB'>512</memory><vcpu>2</vcpu></domain>"


@pytest.fixture
def console():
    console = Console()
    hosts = {"h1": HostSpec(), "h2": HostSpec()}
    assert console.refusal(Apply(pool=PoolSpec(LIVE, hosts))) is None
    return console


@pytest.fixture
def apply(console, tmp_path):
    def apply(text, *flags):
        (tmp_path / "pool").write_text(text)
        (command,) = posting.checked([commands_of(["apply", "pool", *flags], base=tmp_path)])
        return console.send(msgspec.json.decode(msgspec.json.encode(command), type=Command))

    return apply


@pytest.mark.parametrize("flags", [(), ("--prune",)])
def test_a_setting_that_is_left_out_keeps_its_live_value(console, apply, flags):
    assert apply(f"{HOSTS}[resources.web]", *flags).changes == ("+ resource web",)
    assert console.state.spec.settings == LIVE


def test_a_setting_written_with_its_default_takes_effect(console, apply):
    apply('[pool]\nTolerate = 0\nnotify = []\nguest-state = ""\nallow-overcommit = false')
    assert console.state.spec.settings == Settings(heartbeat=4, host_timeout=60)


@pytest.mark.parametrize("empty", ["", None])
def test_a_posted_guest_state_that_is_empty_is_the_default(console, empty):
    event = {"type": "apply", "pool": {"settings": {"guest_state": empty}}}
    console.send(*posting.parse_objects([event]))
    assert console.state.spec.settings == structs.replace(LIVE, guest_state=None)


@pytest.mark.parametrize("as_json", [False, True])
def test_an_export_brings_its_settings_back(console, apply, as_json, monkeypatch, capsys):
    apply("[pool]\ncpu-ratio = 2")
    console.send(Apply(pool=PoolSpec(), reset=tuple(DEFAULTS.keys() - {"cpu_ratio"})))
    monkeypatch.setattr(server, "connect", lambda *_: nullcontext())
    monkeypatch.setattr(server, "live_state", lambda _: console.state)
    export(json=as_json)
    saved = capsys.readouterr().out
    console.send(Apply(pool=PoolSpec(structs.replace(LIVE, cpu_ratio=8))))
    assert console.state.spec.settings.tolerate == 1
    apply(saved)
    assert console.state.spec.settings == Settings(cpu_ratio=2)


def test_timeouts_are_judged_with_the_live_settings(console, apply):
    with pytest.raises(InvalidPool) as caught:
        apply('[pool]\nhost-timeout = "6s"')
    assert [each.code for each in caught.value.problems] == ["timeout-too-short"]
    assert console.state.spec.settings == LIVE


def test_timeouts_that_clash_only_with_a_default_are_accepted(apply):
    assert apply('[pool]\nheartbeat = "10s"').refused is None
    assert apply('[pool]\nheartbeat = "100ms"').refused is None
    assert apply('[pool]\nhost-timeout = "1s"').refused is None
    with pytest.raises(InvalidPool):
        apply('[pool]\nheartbeat = "10s"\nhost-timeout = "6s"')


def test_xml_that_is_left_out_keeps_its_domain_and_sizes(console, apply):
    apply(f'[resources.db]\nxml = "{XML}"')
    before = console.state.spec.resources["db"]
    apply("[resources.db]\npriority = 5")
    assert (before.domain, before.memory, before.cpus) == ("pg", 512, 2)
    assert console.state.spec.resources["db"] == structs.replace(before, priority=5)


def test_a_file_without_hosts_leaves_a_started_resource_its_first_host(console, apply):
    apply(f'{HOSTS}[resources.db]\nhost = "h1"')
    console.join("h1", db=Seen("running"))
    assert console.state.resources["db"].last_host == "h1"
    assert apply("[resources.db]").changes == ()


def test_an_unknown_option_of_a_posted_rule_is_refused(console, apply):
    apply("[resources.a]\n[resources.b]")
    rule = RuleSpec("apart", ("a", "b"), options={"stritc": False})
    with pytest.raises(InvalidPool) as caught:
        console.send(AddRule(name="r", rule=rule))
    assert [each.code for each in caught.value.problems] == ["unknown-key"]
