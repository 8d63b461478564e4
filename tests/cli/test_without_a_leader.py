"""What is stored, and what is not, when only Redis runs."""

import pytest

from reberth.events.client import Client

LINE = '{"type": "op.failed", "id": "probe-1", "host": "h1", "resource": "db"}\n'


@pytest.fixture
def waiting(named, link):
    return lambda: link.call("XLEN", link.keys.commands)


def test_a_command_is_stored_for_later(cli, waiting):
    ran = cli("stop", "db", "--timeout", "50ms", "--json")
    assert (ran.code, ran.json["error"]["code"], waiting()) == (4, "timeout", 1)
    assert "no controller leads" in ran.err
    ran = cli("start", "db", "--detach")
    assert (ran.code, waiting()) == (0, 2)
    assert "stored" in ran.out


@pytest.mark.parametrize("verb", ["fence", "confirm-off", "release-claims"])
def test_word_about_a_host_as_it_is_now_is_not_kept_for_later(cli, waiting, verb):
    ran = cli(verb, "h1", "--yes", "--detach", "--timeout", "50ms")
    assert (ran.code, waiting()) == (4, 0)
    assert "nothing was sent" in ran.err


@pytest.mark.parametrize("line", ["fence h1", "confirm-off h1", "release-claims h1", "remove db"])
def test_with_no_terminal_a_destructive_command_needs_yes(cli, waiting, line):
    ran = cli(*line.split(), "--json")
    assert (ran.code, ran.json["error"]["code"], waiting()) == (2, "needs-confirmation", 0)


def test_post_takes_a_batch_whole_and_once(cli, waiting, tmp_path):
    batch = tmp_path / "batch.jsonl"
    batch.write_text(LINE + "{}\n")
    ran = cli("post", batch)
    assert (ran.code, waiting()) == (2, 0)
    assert "line 2" in ran.err
    batch.write_text(LINE)
    assert (cli("post", batch, "--dry-run").code, waiting()) == (0, 0)
    assert cli("post", batch).out == "1 event stored.\n"
    assert cli("post", batch, "--json").json == {"ids": ["probe-1"], "stored": 0, "repeated": 1}
    assert waiting() == 1


def test_an_argument_that_is_not_text_is_bad_input(cli, waiting):
    ran = cli("stop", "db", "--reason", "caf\udce9", "--detach", "--json")
    assert (ran.code, waiting()) == (2, 0)


def test_a_stored_command_is_waited_for_through_an_outage(cli, named, redis_server, monkeypatch):
    post = Client.post

    def post_then_fail(client, batch):
        receipt = post(client, batch)
        redis_server.kill()
        return receipt

    monkeypatch.setattr(Client, "post", post_then_fail)
    ran = cli("stop", "db", "--timeout", "200ms")
    assert ran.code == 4
    assert "the command is stored" in ran.err


def test_a_shutdown_returns_by_its_deadline_and_is_not_kept_for_later(cli, waiting):
    ran = cli("shutdown", "--yes", "--deadline", "10ms")
    assert (ran.code, waiting()) == (4, 0)
