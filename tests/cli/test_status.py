import pytest
from msgspec.structs import replace

from reberth.events.steps import Step, Tolerance
from reberth.events.views import AlertView, LeaseView, Vitals
from reberth.services.audit.causes import Line
from reberth.services.cli.commands.status import lines
from reberth.services.cli.display import timeline
from tests.cli.views import host, plan, resource, status

HOSTILE = "[red]x[/red] \x1b]0;title\x07\n\u202e"


def troubled(text="it did not answer " * 5):
    return status(
        hosts={"h1": host(), "kvm2.example.org": host(state="lost", reason=text)},
        resources={
            "db": resource(state="migrating", to="kvm2.example.org"),
            "web": resource(state="pending", host=None, reason=text, failures={"h1": {"start": 2}}),
        },
        alerts=(AlertView("host-lost", text, since=40.0),),
        plans=(plan("open", (Step("migrate", "db", "h1", "kvm2.example.org"), "ordered")),),
        leases={"acme": LeaseView("active", ("h1",), ("acme",), True, 1893456000.0, None)},
        tolerate=1,
        vitals=Vitals("c1", 100.0, Tolerance(0, 0, ("h1",)), progress={"db": 0.4}),
    )


def test_it_says_what_matters(monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    text = "\n".join(lines(troubled()))
    assert "Survives 0 host failures; the target is 1." in text
    assert "migrate db from h1 to kvm2.example.org 40%" in text
    assert "2 start failures on h1" in text
    assert "8/64 GiB" in text


@pytest.mark.parametrize("columns", [40, 60, 80, 120])
def test_it_fits_the_terminal_and_drops_nothing(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    shown = lines(troubled())
    assert max(map(len, shown)) <= columns
    assert " ".join(shown).count("answer") == 15


def test_other_peoples_text_stays_text(monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    shown = lines(troubled(HOSTILE))
    assert all(line.isprintable() for line in shown)
    assert sum("[red]x[/red] \\x1b" in line for line in shown) == 3


def test_a_large_pool_lists_only_what_needs_attention():
    resources = {f"vm{n}": resource() for n in range(5000)}
    resources["vm77"] = resource(state="blocked")
    pool = status(hosts={f"h{n}": host() for n in range(100)}, resources=resources)
    shown = lines(pool)
    assert "5,000 resources: 4,999 running, 1 blocked." in shown
    assert [line.split()[0] for line in shown if line.startswith("vm")] == ["vm77"]
    everything = [line.split()[0] for line in lines(pool, True) if line.startswith("vm")]
    assert everything == list(resources)


def test_with_no_leader_it_says_so_first(cli, named):
    ran = cli("status")
    assert ran.code == 0
    assert ran.out.startswith("No controller leads")
    assert cli("status", "--json").json["alerts"][0]["code"] == "no-leader"


@pytest.mark.parametrize("columns", [40, 80, 200])
def test_a_timeline_wraps_between_words(monkeypatch, capsys, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    timeline.show([Line(position=9, at=0.0, type="x", sentence="answer " * 15, cause=8)])
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= columns
    assert (shown.count("answer"), "#8)" in shown) == (15, True)


def test_help_fits_a_narrow_terminal(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "44")
    assert max(map(len, cli("--help").out.splitlines())) <= 44


def test_a_host_just_declared_is_no_stranger():
    pool = troubled()
    pool = replace(pool, vitals=replace(pool.vitals, undeclared=("h1", "new")))
    assert "Agents that are not in the pool: new." in lines(pool)
