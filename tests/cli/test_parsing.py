import shlex

import pytest

from reberth.events import commands as c
from reberth.events.errors import BadInput
from reberth.events.spec import LeaseSpec, RuleSpec
from reberth.services.cli.parsing import commands_of

LINES = {
    "start db --force": c.Start(resource="db", force=True),
    "stop vm:101 --reason 'too loud' --yes": c.Stop(resource="vm:101", reason="too loud"),
    "restart db --detach --timeout 2m --json": c.Restart(resource="db"),
    "migrate db": c.Migrate(resource="db"),
    "migrate db h2 --allow-restart": c.Migrate(resource="db", host="h2", allow_restart=True),
    "cleanup": c.Cleanup(),
    "cleanup db --host h1 --op Monitor": c.Cleanup(resource="db", host="h1", op="monitor"),
    "cordon h1": c.Cordon(host="h1"),
    "drain h1 h2 h1 --partial --dry-run": c.Drain(hosts=("h1", "h2"), partial=True, dry_run=True),
    "undrain h1 --stay": c.Undrain(host="h1", stay=True),
    "rebalance": c.Rebalance(),
    "cancel 12": c.Cancel(plan=12),
    "fence --drill h1": c.Fence(host="h1", drill=True),
    "confirm-off h1": c.ConfirmOff(host="h1"),
    "release-claims h1": c.ReleaseClaims(host="h1"),
    "remove a b --host h1": c.Remove(resources=("a", "b"), hosts=("h1",)),
    "arm --disable-autostart": c.Arm(disable_autostart=True),
    "disarm": c.Disarm(),
    "rule add r apart a b --by rack --soft": c.AddRule(
        name="r", rule=RuleSpec("apart", ("a", "b"), strict=False, options={"by": "rack"})
    ),
    "rule add r location a --hosts h1,h2 --disabled": c.AddRule(
        name="r", rule=RuleSpec("location", ("a",), enabled=False, options={"hosts": ["h1", "h2"]})
    ),
    "rule add r location a --hosts h1=2 --hosts h2=1": c.AddRule(
        name="r", rule=RuleSpec("location", ("a",), options={"hosts": {"h1": 2, "h2": 1}})
    ),
    "rule add r mine a --option at-most=2 --option zone=east": c.AddRule(
        name="r", rule=RuleSpec("mine", ("a",), options={"at_most": 2, "zone": "east"})
    ),
    "rule enable r": c.EnableRule(name="r"),
    "rule disable r": c.DisableRule(name="r"),
    "rule remove r": c.RemoveRule(name="r"),
    "lease add l --tenants a,b --hosts h1 --no-confine": c.AddLease(
        name="l", lease=LeaseSpec(("a", "b"), ("h1",), confine=False)
    ),
    "lease add l --tenant a --count 2 --match rack=x --start +1h --end 1970-01-02T00:00:00Z": (
        c.AddLease(name="l", lease=LeaseSpec(("a",), (), 2, {"rack": "x"}, True, 3700, 86400))
    ),
    "lease extend l --end +1d": c.ExtendLease(name="l", end=86500),
    "lease extend l --open-ended": c.ExtendLease(name="l"),
    "lease release l": c.ReleaseLease(name="l"),
    "status --json": None,
    "plan fail h1": None,
    "rule list": None,
    "log": None,
}


@pytest.mark.parametrize(("line", "command"), LINES.items(), ids=LINES)
def test_a_line_becomes_its_command(line, command):
    assert commands_of(shlex.split(line), now=100) == command


def test_apply_reads_its_file_from_the_base(tmp_path):
    (tmp_path / "pool.toml").write_text("[hosts.h1]\n")
    command = commands_of(["apply", "pool.toml", "--prune"], base=tmp_path)
    assert (list(command.pool.hosts), command.prune) == (["h1"], True)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("drian h1", "did you mean drain?"),
        ("rule enabel r", "did you mean rule enable?"),
        ("rule", "takes one of"),
        ("stop", "RESOURCE"),
        ("stop db --help", "--help"),
        ("cancel soon", "soon"),
        ("agent", "cannot be simulated"),
        ("rule add r location a --hosts h1=best", "whole number"),
        ("rule add 'a b' apart a b", "not a valid rule name"),
        ("lease add l --tenant a --match rack", "KEY=VALUE"),
        ("lease extend l", "--open-ended"),
    ],
)
def test_a_wrong_line_is_bad_input(line, words):
    with pytest.raises(BadInput) as raised:
        commands_of(shlex.split(line))
    assert words in raised.value.message
