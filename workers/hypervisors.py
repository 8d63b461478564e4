"""Ask a host's libvirt what runs there, and tell its silence from a fault of our own."""

import re

from reberth.events.support import programs
from reberth.workers.jobs.requests import DomainList, ListDomains

# How libvirt and ssh say that a connection was tried and nobody took it. Any other error may be
# ours (a certificate, a host key, a name, the URI), and so says nothing of the host.
_NOBODY_ANSWERED = re.compile(
    r"(unable to connect to server at '[^']*'|ssh: connect to host \S+ port \d+): "
    r"(Connection refused|Connection timed out|No route to host|Network is unreachable"
    r"|Host is down)"
)


def list_domains(request: ListDomains) -> DomainList:
    argv = ["virsh", "--readonly", f"--connect={request.uri}", "list", "--name"]
    ran = programs.run(argv, timeout=request.timeout, env={"LC_ALL": "C"}, limit=4 * 1024 * 1024)
    return understood(ran)


def understood(ran: programs.Ran) -> DomainList:
    if ran.ok:
        return DomainList(tuple(filter(None, ran.out.splitlines())))
    if ran.timed_out or _NOBODY_ANSWERED.search(ran.err):
        return DomainList(None)
    return DomainList(None, ran.complaint)
