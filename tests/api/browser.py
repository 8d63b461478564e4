"""The console in Chromium. Any error in the page fails the test that has it open."""

from contextlib import contextmanager
from importlib.resources import files

from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000
DESKTOP = {"viewport": {"width": 1440, "height": 1000}}
PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True}


@contextmanager
def chromium(program):
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it


@contextmanager
def opened(browser, **settings):
    faults = []
    with browser.new_context(**DESKTOP | {"timezone_id": "UTC"} | settings) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack or error.message))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        try:
            yield Console(page)
        finally:
            print(*faults, sep="\n")
    assert faults == []


class Console:
    def __init__(self, page):
        self.page = page
        self.main, self.dialog = page.locator("main"), page.locator("dialog")
        self.heading, self.state = page.locator("h1"), page.locator(".title .badge")
        self.notice, self.verdict = page.locator(".notice"), page.locator("#verdict .note")

    def open(self, http, token=None):
        self.url = str(http.base_url).rstrip("/") + "/"
        self.page.goto(self.url + (f"#token={token}" if token else ""))
        return self

    def go(self, path):
        self.page.goto(f"{self.url}#/{path}")
        self.settle()

    def settle(self):
        """Until the view has all that it asked for."""
        self.page.evaluate("() => new Promise((drawn) => requestAnimationFrame(drawn))")
        expect(self.heading).not_to_have_text("Loading…")
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def find(self, name):
        """By keyboard alone."""
        expect(self.page.locator(".signal")).to_be_visible()
        expect(self.dialog).to_have_count(0)
        self.page.keyboard.press("Control+k")
        expect(self.dialog.get_by_role("combobox")).to_be_focused()
        self.page.keyboard.type(name)
        expect(self.dialog.get_by_role("option").first).to_contain_text(name)
        self.page.keyboard.press("Enter")
        expect(self.heading).to_contain_text(name)
        expect(self.main).to_be_focused()

    def tab_to(self, name):
        for _ in range(15):
            self.page.keyboard.press("Tab")
            if self.page.evaluate("() => document.activeElement.textContent") == name:
                return
        raise AssertionError(f"{name} is more than 15 tabs away")

    def press(self, name):
        within = self.dialog if self.dialog.count() else self.page
        within.get_by_role("button", name=name, exact=True).first.click()

    def begin(self, label):
        expect(self.dialog).to_have_count(0)  # The page may show an effect before the last closes.
        self.press(f"{label}…")
        expect(self.dialog.locator("form")).to_be_visible()

    def confirm(self):
        self.dialog.locator("[type=submit]").click()  # Which waits for the dry run.
        expect(self.dialog).to_have_count(0)

    def act(self, label, **fields):
        self.begin(label)
        self.fill(**fields)
        self.confirm()

    def fill(self, **fields):
        within = self.dialog if self.dialog.count() else self.main
        for label, value in fields.items():
            field = within.locator(f".field:has(> span:text-matches('^{label}')) > input")
            field.fill(value)

    def card(self, title):
        return self.main.get_by_role("region", name=title, exact=True)

    def column(self, title):
        return self.main.locator(f'td[data-title="{title}"]')

    def chips(self, host, look=""):
        return self.page.locator(f'[data-host="{host}"] .chip{look}')

    def overflow(self):
        """By how many pixels the page would scroll sideways."""
        return self.page.evaluate(
            "(width) => document.documentElement.scrollWidth - width",
            self.page.viewport_size["width"],
        )

    def findings(self):
        """What axe-core calls serious or critical."""
        if not self.page.evaluate("() => 'axe' in window"):
            self.page.evaluate((files("axe_playwright_python") / "axe.min.js").read_text())
        run = "() => axe.run({ resultTypes: ['violations'], preload: false })"
        return [
            (each["id"], node["html"][:120], node["failureSummary"])
            for each in self.page.evaluate(run)["violations"]
            if each["impact"] in ("serious", "critical")
            for node in each["nodes"]
        ]


def views_of(http):
    """The address of every view of troubled.toml's pool."""
    incident = http.get("/v1/incidents?host=kvm3").json()["incidents"][0]["position"]
    return [
        *("", "vms", "vms/search", "vms/git", "vms/legacy-erp", "hosts", "hosts?as=map"),
        *("hosts/kvm4", "hosts/kvm5", "plans", "plans/3", "pool", "rules", "rules/db-apart"),
        *("leases", "leases/acme", "what-if?hosts=kvm1", "incidents", f"incidents/{incident}"),
        *("availability", "log", f"log/{incident}", f"?at={incident}"),
        "vms/acme-billing-database.prod.example.org",
    ]
