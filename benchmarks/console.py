"""The console in Chromium: its speed on 1,000 hosts with 50,000 VMs, and axe-core on every view.

Redis and `reberth serve` are real. The log is written from here, in a controller's place.
"""

import shutil
import socket
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median

import httpx

from benchmarks import Row, _domains, _pools
from reberth.events import facts
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.log import Log
from reberth.events.redis.server import Server
from reberth.services.api.tokens import Tokens
from reberth.services.projector import snapshot
from reberth.services.supervisor import redis_server
from tests.api import browser as chrome
from tests.api.support import Story, simulated
from tests.cluster import Daemon
from tests.waiting import until

SEARCHES = ("v", "vm", "vm4", "vm49999", "99", "h999", "apart", "nothing")

# Seconds from now, or from the navigation, until the selector matches and a frame has been drawn.
SHOWN = """([selector, typed]) => new Promise((done) => {
  const began = typed === null ? 0 : performance.now();
  if (typed) {
    const input = Object.assign(document.querySelector("dialog input"), { value: typed });
    input.dispatchEvent(new Event("input"));
  }
  const drawn = () => setTimeout(() => done((performance.now() - began) / 1000));
  const look = () => requestAnimationFrame(document.querySelector(selector) ? drawn : look);
  look();
})"""


def measure():
    with chrome.chromium(shutil.which("chromium")) as browser:
        yield from _speed(browser)
        yield _accessibility(browser)


def _speed(browser):
    with _served() as (story, http):
        _fill(story)
        loads = []
        for _ in range(3):  # The first is also the server's first request.
            with chrome.opened(browser) as console:
                console.open(http)
                loads.append(console.page.evaluate(SHOWN, [".host", None]))
                console.settle()
                http.get("/v1/changes", params={"since": story.head.position})
        work = "Console on 1,000 hosts and 50,000 VMs: open until the map is drawn, slowest of 3"
        yield Row(work, f"{max(loads):.2f} s", "2 s", max(loads) <= 2)

        with chrome.opened(browser) as console:
            console.open(http).settle()
            console.page.keyboard.press("/")
            console.dialog.wait_for()
            found = "#found li:last-child strong"
            searches = [console.page.evaluate(SHOWN, [found, typed]) for typed in SEARCHES]
            shown = f"{max(searches) * 1000:.0f} ms (median {median(searches) * 1000:.0f})"
            work = f"A search there, slowest of {len(searches)}"
            yield Row(work, shown, "100 ms", max(searches) <= 0.1)
            console.page.keyboard.press("Escape")

            changes = [_lose(story, console, f"h{number}") for number in range(990, 995)]
            work = "A host is lost there: from before it is logged until it is drawn, slowest of 5"
            yield Row(work, f"{max(changes):.2f} s", "1 s", max(changes) <= 1)


def _fill(story):
    spec, homes = _pools.pool(1000, 50_000), defaultdict(list)
    for name, resource in spec.resources.items():
        homes[resource.host].append(name)
    story.pool(homes, memory=65536)
    guests = {
        name: _domains.stored(name, each) for name, each in story.state.spec.resources.items()
    }
    story.record(*_domains.events(guests), facts.PoolChanged(resources=guests, rules=spec.rules))
    Log(story.link).save_snapshot(snapshot.take(story.head, story.state))
    story.lead()


def _lose(story, console, host):
    time.sleep(1)
    began = time.monotonic()
    story.record(facts.HostLost(host=host, silent_for=5))
    console.page.evaluate(SHOWN, [f'.host.bad[data-host="{host}"]', ""])
    return time.monotonic() - began


def _accessibility(browser):
    with _served() as (story, http), chrome.opened(browser) as console:
        story.append(simulated(Path(chrome.__file__).with_name("troubled.toml")))
        story.lead()
        console.open(http, Tokens(story.link).add("ann", "operator"))
        dialogs = {"vms/db1": "Move…", "rules": "New rule…", "leases": "New lease…"}
        dialogs |= {"hosts/kvm4": "Confirm off…", "pool": "Search"}
        views, findings = chrome.views_of(http), []
        for view, button in [*((view, None) for view in views), *dialogs.items()]:
            console.go(view)
            if button:
                console.page.get_by_role("button", name=button).first.click()
                console.dialog.wait_for()
            for scheme in ("light", "dark"):
                console.page.emulate_media(color_scheme=scheme)
                findings += [(view, scheme, *each) for each in console.findings()]
        print(*findings, sep="\n")
        work = f"Serious findings of axe-core in {len(views)} views and {len(dialogs)} dialogs"
        return Row(f"{work}, light and dark", str(len(findings)), "none", not findings)


@contextmanager
def _served():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = Server(stack.enter_context(redis_server.private(folder / "redis")))
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        stack.callback(Daemon(["serve", "--listen", address], server, folder / "log").start().kill)
        http = stack.enter_context(
            httpx.Client(base_url=f"http://{address}", timeout=120, trust_env=False)
        )

        def ready():
            with suppress(httpx.TransportError):
                return http.get("/readyz").is_success

        until(ready, "the server", 120)
        yield Story(stack.enter_context(RedisConnection(server, timeout=120))), http
