"""An operator's work in the console, on real daemons."""

import re

import pytest
from playwright.sync_api import expect

from reberth.events import facts
from reberth.events.commands import Apply, ReportFailure
from reberth.events.spec import OpSpec, PoolSpec

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]


def asked(cluster):
    return [each.command for each in cluster.events(facts.CommandAccepted) if each.actor == "ann"]


def test_a_vm_by_keyboard_then_rules_and_leases(cluster, tokens, http, console):
    cluster.boot(hosts=["h1", "h2"], resources={"db": "h1", "web": "h2"})
    console.open(http, tokens.add("ann", "operator"))
    expect(console.verdict).to_have_class("note good")
    keys = console.page.keyboard
    for action, then in (("Stop…", "stopped"), ("Start…", "running")):
        console.find("db")
        console.tab_to(action)
        keys.press("Enter")
        expect(console.dialog.locator("[type=submit]")).to_be_enabled()
        keys.type("by `keyboard`\n")
        expect(console.state).to_have_text(then)
    expect(console.card("Why")).to_contain_text("ann ran `start db`: by `keyboard`")
    console.act("Restart")
    cluster.until(lambda: len(cluster.starts("db")) == 3, "the restart")

    console.go("rules")
    console.act("New rule", Name="apart", VMs="db web")
    expect(console.heading).to_have_text("apart")
    console.act("Edit", Comment="never together")
    expect(console.card("Details")).to_contain_text("never together")
    console.go("rules")
    console.begin("New rule")
    console.fill(Name="close", VMs="db web")
    console.dialog.get_by_label("Type").select_option("together")
    expect(console.dialog).to_contain_text(re.compile(r"Refused \(rule\).*apart"))
    expect(console.dialog.locator("[type=submit]")).to_be_disabled()
    console.press("Cancel")
    assert list(cluster.status().rules) == ["apart"]

    console.find("db")
    console.begin("Move")
    expect(console.dialog.get_by_role("radio", name=re.compile("h2.*rule apart"))).to_be_disabled()
    keys.press("Escape")
    console.find("apart")
    console.act("Remove")
    console.find("db")
    console.begin("Move")
    console.dialog.get_by_role("radio", name="h2").check()
    console.confirm()
    cluster.await_running("db", on="h2")

    console.go("leases")
    console.act("New lease", Name="acme", Tenants="acme", Hosts="h1")
    expect(console.state).to_have_text("active")
    console.act("Edit", End="2099-01-02T03:04:05")
    expect(console.card("Details")).to_contain_text("2099-01-02 03:04:05 UTC")
    console.act("Release")
    expect(console.state).to_have_text("ended")

    policy = {"monitor": OpSpec(max_fail_ignore=1, max_fail_restart=0, fail_escalation="ban")}
    cluster.do(Apply(pool=PoolSpec(resources={"web": cluster.resource(ops=policy)})))
    console.find("web")
    cluster.do(ReportFailure(host="h2", resource="web"))
    expect(console.card("Failures")).to_contain_text(re.compile(r"Next rung\s*ban"))
    cluster.do(ReportFailure(host="h2", resource="web"))
    expect(console.card("Failures")).to_contain_text(re.compile(r"ruled out\s*h2"))
    cluster.await_running("web", on="h1")
    console.act("Clean up")
    expect(console.card("Failures")).not_to_contain_text("ruled out")


def test_drains_and_a_failover_on_a_phone(cluster, tokens, http, phone):
    cluster.boot(hosts=["h1", "h2"], resources={"db": "h1", "web": "h1"})
    pinned = dict.fromkeys(("db", "web"), cluster.resource(migrate="never"))
    cluster.do(Apply(pool=PoolSpec(resources=pinned)))
    phone.open(http, tokens.add("ann", "operator"))
    phone.page.get_by_role("link", name="h1", exact=True).tap()
    phone.begin("Drain")
    expect(phone.dialog).to_contain_text("Refused (not-migratable)")
    expect(phone.dialog.get_by_role("checkbox")).to_have_count(3)

    phone.dialog.get_by_label("Stop what cannot leave").check()
    expect(phone.dialog).to_contain_text("stops on h1")
    phone.dialog.get_by_label("Stop what cannot leave").uncheck()
    phone.dialog.get_by_label("Allow a restart").check()
    expect(phone.dialog).to_contain_text("starts on h2")
    cluster.controllers[0].freeze()  # It has answered the dry run, and stalls before the drain.
    phone.press("Drain")
    phone.press("Withdraw")
    expect(phone.notice).to_contain_text("the withdrawal is stored")
    cluster.controllers[0].thaw()
    expect(phone.notice).to_contain_text("was withdrawn")
    assert asked(cluster) == ["drain h1 --allow-restart", "undrain h1 --stay"]
    cluster.until(lambda: not cluster.status().plans, "the plan to end")
    assert cluster.status().hosts["h1"].service == "open"

    home = cluster.await_running("db")
    other = {"h1": "h2", "h2": "h1"}[home]
    cluster.hold_stop("db")
    phone.find(home)
    phone.begin("Drain")
    phone.dialog.get_by_label("Allow a restart").check()
    phone.confirm()
    phone.notice.get_by_role("link").tap()
    expect(phone.card("Steps")).to_contain_text("under way")
    phone.act("Cancel plan")
    cluster.hold_stop("db", False)
    expect(phone.state).to_have_text("cancelled")
    phone.find(home)
    phone.begin("Undrain")
    phone.dialog.get_by_label("Leave VMs where they are").check()
    phone.confirm()
    expect(phone.state).to_have_text("up")

    home, other = (home, other) if cluster.await_running("db") == home else (other, home)
    for host in cluster.hosts.values():
        host.break_fence()  # However starved its agent is, the other must not be switched off.
    cluster.hosts[home].power_off()
    cluster.set(host_timeout=2, fence_attempts=1)
    phone.go("")
    alert = phone.card("Alerts").locator("li", has_text="fence-failed")
    alert.get_by_role("button", name="Confirm off…").tap()
    expect(phone.dialog.locator("form")).to_be_visible()
    phone.fill(Type=other)
    expect(phone.dialog).to_contain_text("If you go on")
    expect(phone.dialog.locator("[type=submit]")).to_be_disabled()
    phone.fill(Type=home)
    phone.confirm()
    expect(phone.chips(other, ".tier-restart")).to_have_text(["db", "web"])

    phone.press("Menu")
    phone.page.get_by_role("link", name="Incidents").tap()
    phone.page.get_by_role("link", name=f"{home} was lost").tap()
    expect(phone.state).to_have_text("over")
    expect(phone.page.locator(".phases strong")).to_have_text(["Silence", "Proof", "Restart"])
    expect(phone.card("Timeline")).to_contain_text("ann confirmed it")
    assert phone.overflow() <= 0
