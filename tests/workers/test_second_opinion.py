"""The real virsh against loopback: which failures say something of the host?"""

import shutil
import socket
from types import SimpleNamespace

import pytest

from reberth.events.jobs import Job
from reberth.events.support.programs import Ran
from reberth.events.views import Target
from reberth.workers import hypervisors
from reberth.workers.runner import JobRunner
from tests import needs
from tests.waiting import until


def opinion(uri):
    needs.program("virsh")
    return asked(uri)


def asked(uri):
    notes, target = [], Target(1, 1, (), uri, 250, None, {}, False)
    published = SimpleNamespace(target=lambda host: target, note=notes.append)
    JobRunner().carry_out(published, Job("ask-libvirt", "h1/t"))
    [note] = notes
    return note.domains, note.problem


@pytest.fixture
def port():
    """Bound, so that it is nobody else's. It refuses connections until `listen` is called."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield SimpleNamespace(at=f"127.0.0.1:{bound.getsockname()[1]}", listen=bound.listen)


def test_an_answer_lists_the_domains():
    assert opinion("test:///default") == (("test",), None)


@pytest.mark.parametrize("transport", ["tcp", "ssh"])
def test_a_refused_connection_is_no_answer(port, transport):
    needs.program("ssh")
    # virsh sometimes sees ssh end before it has read why. The controller asks again, and so do we.
    until(lambda: opinion(f"qemu+{transport}://{port.at}/system") == (None, None))


def test_a_timeout_is_no_answer(port):
    port.listen()
    assert opinion(f"qemu+tcp://{port.at}/system") == (None, None)


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("qemu+tls://{at}/system?pkipath={empty}", "certificate"),
        ("qemu+ssh://{at}/system?command={empty}/ssh", "/ssh"),
        ("qemu+pigeon://{at}/system", "transport"),
        ("qemu+tcp://[", "URI"),
    ],
)
def test_a_local_fault_is_no_opinion(port, tmp_path, uri, cause):
    def names_the_cause():
        domains, problem = opinion(uri.format(at=port.at, empty=tmp_path))
        assert domains is None and problem
        return cause in problem

    until(names_the_cause)


def test_a_missing_virsh_is_no_opinion(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not shutil.which("virsh")
    assert "cannot run virsh" in asked("test:///default")[1]


@pytest.mark.parametrize(
    ("error", "ours"),
    [
        ("unable to connect to server at 'h1:16514': No route to host", False),
        ("Cannot recv data: ssh: connect to host h1 port 22: Connection timed out", False),
        ("Cannot recv data: Host key verification failed.: Connection reset by peer", True),
        ("Cannot recv data: u@h1: Permission denied (publickey).: Connection reset by peer", True),
        ("The client certificate /etc/pki/libvirt/clientcert.pem has expired", True),
        ("unable to connect to server at 'h1:16514': Permission denied", True),
        ("something new", True),
    ],
)
def test_only_known_silence_counts_against_the_host(error, ours):
    found = hypervisors.understood(Ran(1, err=f"error: {error}\n"))
    assert (found.domains, bool(found.problem)) == (None, ours)
