"""What the console shows, of logs that a test or the simulator has written."""

import csv
import re

import pytest
from playwright.sync_api import expect

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.devices import key_of
from reberth.events.load import AdviceView
from reberth.events.spec import Device, FenceLevel, HostSpec, LeaseSpec, ResourceSpec, RuleSpec
from reberth.events.steps import Step
from reberth.services.audit.filters import TYPES, types_named
from tests.api.browser import views_of
from tests.api.support import Story, serving, waiting
from tests.planner.balance.loads import measured

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]

MARKUP = '<img src=x onerror="alert(1)">`code`' + "long" * 100
LOST = facts.HostLost(host="h1", silent_for=5)


def test_every_view_fits_a_phone(http, troubled, phone):
    phone.open(http)
    for view in views_of(http):
        phone.go(view)
        expect(phone.heading).not_to_have_text(re.compile("failed$|no such"))
        assert phone.overflow() <= 0, view


def test_axe_core_finds_nothing_serious_in_light_or_dark(http, troubled, tokens, console):
    """benchmarks/console.py does this for every view."""
    console.open(http, tokens.add("ann", "operator"))
    for scheme, view in (("light", ""), ("dark", ""), ("dark", "hosts/kvm4")):
        console.page.emulate_media(color_scheme=scheme)
        console.go(view)
        assert console.findings() == []
    console.begin("Confirm off")
    assert console.findings() == []


def test_finding_and_addresses(http, troubled, console):
    requested = []
    console.page.on("request", lambda request: requested.append(request.url))
    console.open(http)
    for name, state in (("scratch", "stopped"), ("legacy-erp", "unprotected"), ("kvm4", "lost")):
        console.find(name)
        expect(console.state).to_have_text(state)
    console.find("db-apart")
    console.find("shop/test")
    expect(console.column("Name")).to_have_text(["ci-runner"])

    console.main.get_by_label("Tenant").select_option("shop")
    console.fill(Name="b")
    expect(console.column("Name")).to_have_count(5)
    console.press("Memory")
    for _ in range(2):
        expect(console.column("Name")).to_have_text(["db1", "db2", "web1", "web2", "web3"])
        expect(console.main.locator("[aria-sort=descending]")).to_have_text("Memory")
        console.page.reload()
    console.page.go_back()
    expect(console.main.locator("[aria-sort=ascending]")).to_have_text("Name")
    assert all(url.startswith(console.url) for url in requested)


def test_load_and_advised_moves(http, story, console):
    story.lead(advice=(AdviceView(("web1",), "h1", "h2", "h1 is busy"),))
    story.measure(h1=measured(4, db1=6, web1=2), h2=measured(4, db2=1))
    console.open(http)
    expect(console.card("Advised moves")).to_contain_text("web1 from h1 to h2")
    console.go("hosts")
    expect(console.column("CPU demand")).to_have_text(["200%", "25%"])
    console.go("hosts/h1")
    expect(console.main).to_contain_text("4 of 4 CPUs used, and 4 waited for")
    console.go("vms/db1")
    expect(console.main).to_contain_text("3 CPUs used, 3 waited for")


def test_looking_back(http, troubled, link, console):
    troubled.record(*[facts.AgentRestarted(host="kvm1", incarnation=2)] * 400)
    console.open(http).go("log")
    verification = console.page.locator("#verification .note")
    expect(verification).to_have_class("note good")
    lines = console.main.locator(".timeline p")
    console.main.get_by_label("Kind").select_option("failures")
    console.fill(Name="queue")
    expect(lines).to_have_count(2)
    console.go("log?actor=operator&text=QUIETER")
    expect(lines).to_have_text([re.compile("migrate wiki")])

    console.go("incidents?resource=mail")
    console.page.get_by_role("link", name="kvm3 was lost").click()
    expect(console.column("Outcome")).to_contain_text(["recovered"] * 2)
    console.page.get_by_role("link", name="See the pool just before").click()
    expect(console.chips("kvm3")).to_have_text(["mail", "web3"])
    console.page.get_by_role("slider").press("ArrowRight")
    expect(console.chips("kvm3")).to_contain_text(["unknown"] * 2)
    console.find("mail")
    expect(console.state).to_have_text("unknown")
    expect(console.card("Why")).to_contain_text("kvm3 is lost")
    expect(console.main).not_to_contain_text("kvm4 is lost")
    console.page.get_by_role("link", name="Back to now").click()
    expect(console.card("Why")).to_contain_text("kvm4 is lost")

    console.go("availability?tenant=shop/prod")
    expect(console.page.locator(".bars a").first).to_be_visible()
    with console.page.expect_download() as download:
        console.press("Download CSV")
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    hit = {row["name"] for row in rows if float(row["availability_percent"]) < 100}
    assert hit == {"shop", "shop/prod", "web3", "search"}

    console.go("log")
    link.call("XDEL", link.keys.log, "20-0")
    console.press("Verify again")
    expect(verification).to_contain_text("event 20 is missing")


def test_moments_are_labelled_truly(http, story, console):
    moment, banner = console.page.locator("#moment"), console.page.locator("#banner")
    console.open(http).go("?at=2029-06-01T00:00:00Z")
    expect(console.main).to_contain_text("The log begins at 2030-01-01 00:00:01 UTC")
    expect(console.main).not_to_contain_text("1970")
    console.fill(Go="2030-01-01T07:00:30")
    expect(moment.locator("strong")).to_have_text("2030-01-01 07:00:30 UTC")
    expect(moment).to_contain_text(f"entry {story.head.position} ")
    story.lead(seconds=-60)
    expect(banner).to_contain_text("The past shown here is not affected")
    story.lead()

    base = story.archive()
    story.record(LOST)
    console.go("?at=2")
    expect(console.main).to_contain_text(f"Entries up to {base} have been archived")
    console.page.get_by_role("link", name="Go to the earliest moment").click()
    expect(console.chips("h1", ".tier-restart")).to_have_count(2)


def test_what_if_is_green_only_if_all_would_be_well(http, story, console):
    fenced = HostSpec(memory=8192, fence=(FenceLevel((Device("fence_ipmilan"),)),))
    console.open(http).go("what-if?hosts=h1")
    expect(console.card("What would follow")).to_contain_text("no-fence-device")
    expect(console.verdict).to_have_class("note bad")
    story.record(facts.PoolChanged(hosts={"h1": fenced}))
    expect(console.verdict).to_have_class("note warn")  # Its device has never been read.
    [device] = http.get("/v1/why/host?name=h1").json()["devices"]
    assert device["verdict"] is None
    key = key_of(fenced.fence[0].devices[0])
    story.record(
        facts.DeviceJudged(host="h1", device=key, agent="", verdict="trusted", evidence="")
    )
    expect(console.verdict).to_have_class("note good")
    story.record(facts.PoolChanged(resources={"web1": ResourceSpec(memory=1024, ha="none")}))
    expect(console.verdict).to_have_class("note warn")
    story.record(facts.ModeSet(mode="observe"))
    expect(console.card("What would follow")).to_contain_text("not-armed")
    console.page.get_by_role("link", name="They are drained").click()
    expect(console.chips("h2", ".ghost")).to_contain_text(["db1", "web1"])
    expect(console.verdict).to_have_class("note bad")

    held = []
    console.page.route("**/previews/*", lambda route: held.append(route))
    story.record(facts.PoolChanged(resources={"db1": None}))
    expect(console.verdict).to_have_class("note busy")
    expect(console.page.locator(".ghost")).to_have_count(0)
    console.page.unroute("**/previews/*")


def test_what_people_wrote_stays_text(http, story, phone):
    failed = {"message": MARKUP, "count": 2, "action": "ignore", "rung": MARKUP}
    story.record(
        facts.PoolChanged(
            hosts={"h2": HostSpec(memory=8192, labels={"rack": MARKUP})},
            rules={"apart": RuleSpec("apart", ("db1", "db2"), comment=MARKUP)},
            leases={"acme": LeaseSpec((MARKUP,), hosts=("h2",))},
        ),
        facts.ServiceSet(host="h2", service="cordoned", why=MARKUP),
        facts.AlertRaised(code="fence-failed", subject="h2", message=MARKUP),
        facts.OpFailed(resource="db2", host="h2", op="monitor", **failed),
        facts.PlanMade(plan=1, kind="drain", why=MARKUP, steps=(Step("stop", "db1", "h1"),)),
        facts.CommandAccepted(id="a", command="cordon h2", reason=MARKUP),
    )
    phone.open(http)
    for view in ("", "hosts", "hosts/h2", "vms", "vms/db2", "rules", "leases", "plans/1", "log"):
        phone.go(view)
        expect(phone.main).to_contain_text(MARKUP)
        assert phone.overflow() <= 0, view
        assert phone.main.locator("img").count() == 0


def test_signing_in_and_roles(server, story, tokens, link, console):
    with serving(server, private=True) as http:
        console.open(http).go("hosts/h1")
        expect(console.heading).to_have_text("Sign in to see this pool")
        console.fill(Token="rbt_bob.wrong")
        console.page.keyboard.press("Enter")
        expect(console.main).to_contain_text("wrong or revoked")
        console.fill(Token=tokens.add("bob", "viewer"))
        console.page.keyboard.press("Enter")
        expect(console.main.get_by_role("group")).to_contain_text("Your role is viewer")
        expect(console.main.get_by_role("button", name="Drain…")).to_be_disabled()

        console.open(http, tokens.add("ann", "operator"))  # In the tab that is open.
        expect(console.page.locator(".account")).to_contain_text("ann · operator")
        expect(console.main.get_by_role("button", name="Drain…")).to_be_enabled()
        assert console.page.url == f"{console.url}#/hosts/h1"
        console.go("pool")
        console.main.get_by_role("button", name="Disarm…").press("Enter")
        expect(console.notice).to_contain_text("needs an admin")
        assert waiting(link) == []
        tokens.revoke("ann")
        expect(console.heading).to_have_text("Sign in to see this pool")


def test_it_says_when_it_is_stale_and_recovers(server, redis_server, story, console):
    banner = console.page.locator("#banner")
    with serving(server) as http:
        console.open(http)
        expect(console.page.locator(".signal")).to_have_text("Live")
        story.lead(seconds=-60)
        expect(banner).to_contain_text("This page is stale. No controller has led for")
        story.lead()
        expect(banner).to_be_empty()
        redis_server.kill()
        expect(banner).to_contain_text(re.compile("This page is stale.*Redis"))
        redis_server.start()
        expect(banner).to_be_empty()
    expect(banner).to_contain_text(re.compile("This page is stale. The (server|connection)"))
    expect(console.verdict).to_have_class("note bad")
    expect(console.chips("h1")).to_contain_text(["db1"])


def test_many_hosts_keep_their_names_and_trouble_comes_first(http, link, console):
    story = Story(link)
    console.open(http)
    expect(console.card("This pool has no hosts yet")).to_be_visible()
    story.pool({f"kvm{h}.example.org": [f"vm{h}-{v}" for v in range(3)] for h in range(200)})
    story.record(facts.HostLost(host="kvm177.example.org", silent_for=5))
    expect(console.page.locator(".host-head a").first).to_have_text("kvm177.example.org")
    console.find("vm120-2")
    story.record(facts.ResourceRenamed(was="vm120-2", resource="constructor"))
    console.main.get_by_role("link", name="constructor").click()
    expect(console.card("Details")).to_contain_text("vm120-2")


def test_every_alert_has_a_remedy_and_every_event_a_kind(http, story, console):
    console.open(http)
    remedied = "async () => [...(await import('/dashboard/parts/remedies.js')).REMEDIES.keys()]"
    kinds = "async () => Object.values((await import('/dashboard/views/log.js')).KINDS)"
    assert {*Alert} - {*console.page.evaluate(remedied)} == set()
    patterns = [each for _, types in console.page.evaluate(kinds) for each in types.split()]
    assert {*TYPES.values()} - types_named(patterns) == set()
