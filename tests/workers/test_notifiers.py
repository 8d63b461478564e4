import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from reberth.events.spec import Notifier
from reberth.events.views import AlertView, Message
from reberth.workers.jobs.requests import Deliver
from reberth.workers.notifiers import deliver

MESSAGE = Message(AlertView("fence-failed", "h1 is not off", "h1", 1893456000), True, 4, ())


def send(**notifier):
    return deliver(Deliver(Notifier(**notifier), 9, MESSAGE))


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.got.append((self.headers["Idempotency-Key"], json.loads(body)))
            self.send_response(int(self.path[-3:]))
            self.send_header("Location", "/200")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.url = [], f"http://127.0.0.1:{server.server_port}/t0ken"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_webhook_gets_the_alert(hook, monkeypatch):
    monkeypatch.setenv("HOOK", f"{hook.url}/204")
    assert send(webhook="env:HOOK") is None
    [(key, body)] = hook.got
    assert (key, body["incident"], body["status"]) == ("9", 4, "resolved")
    assert (body["since"], body["text"]) == ("2030-01-01T00:00:00Z", "Resolved: h1 is not off")


@pytest.mark.parametrize("status", [302, 500])
def test_anything_but_success_is_a_problem(hook, status):
    assert send(webhook=f"{hook.url}/{status}") == f"the webhook answered with status {status}"


def test_a_bad_url_is_not_repeated(hook):
    assert send(webhook=f"{hook.url} x") == "the webhook's URL or its answer is malformed"
    assert send(webhook="t0ken") == "the webhook is not an http or https URL"


def test_a_command_reads_the_alert(tmp_path):
    assert send(command=("tee", str(tmp_path / "got"))) is None
    assert json.loads((tmp_path / "got").read_text())["code"] == "fence-failed"
    assert send(command=("false",)) == "exit code 1"
