"""The dashboard in Chromium, against the real server. Any error in the page fails its test."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from reberth.events import facts
from reberth.events.spec import HostSpec, LeaseSpec, RuleSpec
from reberth.events.steps import Step, Tolerance
from tests import needs
from tests.api.support import Story, serving, waiting
from tests.waiting import until

pytestmark = pytest.mark.live

PATIENCE_MS = 120_000
MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>'


@pytest.fixture(scope="module")
def browser():
    program = needs.program("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    faults = []
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        context.set_default_timeout(PATIENCE_MS)
        opened = context.new_page()
        opened.on("pageerror", lambda error: faults.append(error.message))
        opened.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        yield opened
    assert faults == []


def host(page, name):
    return page.locator(f'.host[data-key="{name}"]')


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_real_failover_appears_and_can_be_scrubbed_back(cluster, tokens, http, page):
    cluster.boot(hosts=["h1", "h2"], resources={"db": "h1", "web": "h2"})
    page.goto(f"{http.base_url}#token={tokens.add('alice', 'operator')}")
    expect(host(page, "h1").locator(".berth.running")).to_have_text(["db"])
    assert "token" not in page.url

    cluster.hosts["h1"].power_off()
    expect(host(page, "h2").locator(".berth.running")).to_have_text(["db", "web"])
    expect(host(page, "h1")).to_contain_text("fenced")
    expect(page.locator("#timeline")).to_contain_text("h1 is lost")
    expect(page.locator("#plans")).to_contain_text("Recovery")

    lost = cluster.events(facts.HostLost)[-1].position
    page.locator("#slider").fill(str(lost - 1))
    expect(host(page, "h1").locator(".berth.running")).to_have_text(["db"])
    expect(page.locator("#timeline")).not_to_contain_text("h1 is lost")
    page.locator("#slider").press("ArrowRight")
    expect(host(page, "h1").locator(".berth.unknown")).to_have_text(["db"])
    press(page, "Back to live")
    expect(host(page, "h1")).to_contain_text("fenced")

    cluster.hosts["h1"].power_on()
    cluster.await_host("h1", "up")
    host(page, "h1").click()
    for verb, then in (("Drain", "in maintenance"), ("Undrain", "up")):
        press(page, f"{verb}…")
        page.get_by_label("Reason").fill("new kernel")
        press(page, verb)
        expect(host(page, "h1").locator(".name small")).to_have_text(then)
    asked = [(each.actor, each.reason) for each in cluster.events(facts.CommandAccepted)]
    assert asked[-2:] == [("alice", "new kernel")] * 2


def test_every_panel_shows_its_data_as_text(http, story, page):
    steps = (Step("migrate", "db1", "h1", "h2"), Step("migrate", "web1", "h1", "h2"))
    failed = {"message": MARKUP, "count": 2, "action": "ignore", "rung": MARKUP}
    story.lead(tolerance=Tolerance(1, 1, None))
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(str(http.base_url))
    expect(page.locator("#summary")).to_contain_text("1 host failure")
    story.record(
        facts.PoolChanged(
            hosts={"h2": HostSpec(memory=8192, labels={"rack": MARKUP})},
            rules={"db-apart": RuleSpec("apart", ("db1", "db2"), comment=MARKUP)},
            leases={"acme": LeaseSpec((MARKUP,), hosts=("h2",))},
        ),
        facts.LeaseStarted(lease="acme", hosts=("h2",)),
        facts.AlertRaised(code="fence-failed", subject="h2", message=MARKUP),
        facts.OpFailed(resource="db2", host="h2", op="monitor", **failed),
        facts.PlanMade(plan=1, kind="drain", why=MARKUP, steps=steps),
        facts.StepEnded(plan=1, step=0, resource="db1", outcome="done"),
    )
    page.locator("#alerts").get_by_role("button", name="h2").click()
    for panel in ("alerts", "plans", "rules", "leases", "timeline", "inspector"):
        expect(page.locator(f"#{panel}")).to_contain_text(MARKUP)
    expect(page.locator("#trouble")).to_contain_text("2 monitor failures")
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "1")
    expect(page.locator("main img")).to_have_count(0)
    assert all(url.startswith(str(http.base_url)) for url in requested)


def test_previews_by_keyboard_and_both_themes(http, story, page):
    def brightness():
        colour = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    page.goto(str(http.base_url))
    expect(host(page, "h2")).to_be_visible()
    for key in ("/", "Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#inspector h2")).to_have_text("h2")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#inspector")).to_contain_text("start on h1")
    expect(host(page, "h1").locator(".ghost")).to_have_text(["db2"])
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#inspector")).to_contain_text("h2 → h1")
    page.keyboard.press("Escape")
    expect(host(page, "h2")).to_be_focused()
    expect(page.locator(".ghost")).to_have_count(0)

    assert brightness() > 200
    page.emulate_media(color_scheme="dark")
    assert brightness() < 50
    press(page, "Switch between light and dark")
    assert brightness() > 200


def test_confirm_off_needs_a_token_and_the_hosts_name(server, story, tokens, link, page):
    story.record(facts.HostLost(host="h1", silent_for=5))
    with serving(server, private=True) as http:
        page.goto(str(http.base_url))
        expect(page.locator("#banner")).to_contain_text("Sign in to see this pool")
        press(page, "Sign in")
        page.get_by_label("Token").fill("rbt_bob.wrong")
        page.keyboard.press("Enter")
        expect(page.locator("dialog")).to_contain_text("wrong or revoked")
        page.get_by_label("Token").fill(tokens.add("bob", "operator"))
        page.keyboard.press("Enter")
        host(page, "h1").click()
        press(page, "Confirm off…")
        page.get_by_label("Type h1").fill("h2")
        press(page, "Confirm off")
        expect(page.locator("dialog")).to_contain_text("That is not h1")
        assert waiting(link) == []
        page.get_by_label("Type h1").fill("h1")
        press(page, "Confirm off")
        (command,) = until(lambda: waiting(link), "the command", 120)
        assert (command.__struct_config__.tag, command.host) == ("confirm-off", "h1")
        assert command.actor == "bob"


def test_it_says_when_it_is_stale_and_recovers(server, redis_server, story, page):
    banner = page.locator("#banner")
    with serving(server) as http:
        page.goto(str(http.base_url))
        expect(page.locator(".signal")).to_have_text("Live")
        story.lead(seconds=-60)
        expect(banner).to_contain_text("This page is stale. No controller has led for")
        story.lead()
        expect(banner).to_be_empty()
        redis_server.kill()
        expect(banner).to_contain_text(re.compile("This page is stale.*Redis"))
        redis_server.start()
        expect(banner).to_be_empty()
    expect(banner).to_contain_text(re.compile("This page is stale. The (server|connection)"))
    expect(host(page, "h1")).to_contain_text("db1")


def test_it_follows_a_log_that_was_archived_to_its_end(http, story, page):
    base = story.archive()
    page.goto(str(http.base_url))
    expect(page.locator(".signal")).to_have_text("Live")
    story.record(facts.HostLost(host="h1", silent_for=5))
    expect(page.locator("#timeline li")).to_have_count(1)
    expect(host(page, "h1")).to_contain_text("lost")
    page.locator("#slider").press("Home")
    expect(page.locator("#moment")).to_contain_text(f"entry {base} of {base + 1}")


def test_a_thousand_hosts(http, link, page):
    story = Story(link)
    story.pool({f"h{h}": [f"vm{h}-{v}" for v in range(5)] for h in range(1, 1001)})
    story.lead()
    page.goto(str(http.base_url))
    expect(page.locator(".host")).to_have_count(1000)
    story.record(facts.HostLost(host="h777", silent_for=5))
    expect(page.locator(".host").first).to_have_attribute("aria-label", re.compile("h777, lost"))
    page.locator("#filter").fill("VM512-3")
    expect(page.locator(".host")).to_have_count(1)
    expect(host(page, "h512").locator(".found")).to_have_text("vm512-3")
