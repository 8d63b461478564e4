"""An nftables table of our own, which drops what this host sends to some endpoints."""

import subprocess
from collections.abc import Collection
from contextlib import suppress

from reberth.events.support import programs
from reberth.services.agent.drivers.base import PRIVATE
from reberth.services.agent.isolation.endpoints import Endpoint

_TIMEOUT = 5.0
_LONGEST_LISTING = 2**24
# Before NAT, so that addresses are still those that the sockets have.
_HOOK = "type filter hook output priority raw; policy accept;"


class Firewall:
    """The table outlasts the agent, but not a reload that flushes the whole ruleset.

    So a child keeps a copy that is flagged as its own, which no other program can remove.
    """

    def __init__(self, table: str) -> None:
        self._table = table
        self._keeper: subprocess.Popen[bytes] | None = None
        self._kept: list[str] = []

    def cut(self, endpoints: Collection[Endpoint]) -> str | None:
        """None once the kernel lists exactly these rules."""
        rules = [rule for each in sorted(endpoints) for rule in _rules(each)]
        if not self._has(rules):
            ran = _nft("-f", "-", stdin=self._removal + _definition(self._table, rules))
            if not ran.ok:
                return f"nftables refused to cut the path to storage: {ran.complaint}"
            if not self._has(rules):
                return f"the nftables table {self._table} does not read back as it was written"
        self._keep(rules)
        return None

    def mend(self) -> str | None:
        _end(self._keeper)
        self._keeper = None
        ran = _nft("-f", "-", stdin=self._removal)
        if not (ran.ok and (ran := _nft("list", "tables")).ok):
            return f"nftables did not restore the path to storage: {ran.complaint}"
        left = [line for line in ran.out.splitlines() if f" {self._table}" in line]
        return f"the nftables {left[0]} is still there" if left else None

    @property
    def _removal(self) -> str:
        return f"add table inet {self._table}\ndelete table inet {self._table}\n"

    def _has(self, rules: list[str]) -> bool:
        lines = _nft("list", "table", "inet", self._table).out.splitlines()
        wanted = [f"table inet {self._table} {{", "chain output {", _HOOK, *rules, "}", "}"]
        return [line.strip() for line in lines] == wanted

    def _keep(self, rules: list[str]) -> None:
        """Linux before 5.13 has no such flag. There a reload opens the path until the next cut."""
        if self._keeper is None or self._keeper.poll() is not None:
            _end(self._keeper)
            self._keeper, self._kept = None, []
            with suppress(OSError):
                quiet = subprocess.DEVNULL
                self._keeper = subprocess.Popen(
                    ["nft", "-i"], 0, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
                )
        if self._keeper and self._keeper.stdin and rules != self._kept:
            added = [rule for rule in rules if rule not in self._kept]
            with suppress(OSError):
                text = _definition(f"{self._table}_copy", added, "flags owner;")
                self._keeper.stdin.write(text.encode())
                self._kept = rules


def _rules(endpoint: Endpoint) -> list[str]:
    """Worded as nft lists them."""
    address, first, last = endpoint.address, endpoint.first_port, endpoint.last_port
    where = address and f"{'ip6' if ':' in address else 'ip'} daddr {address} "
    ports = first if first == last else f"{first}-{last}"
    return [f"{where}{protocol} dport {ports} drop" for protocol in ("tcp", "udp")]


def _definition(table: str, rules: list[str], flags: str = "") -> str:
    chain = f"add table inet {table} {{ {flags} chain output {{ {_HOOK} }}; }}\n"
    return chain + "".join(f"add rule inet {table} output {rule}\n" for rule in rules)


def _nft(*arguments: str, stdin: str = "") -> programs.Ran:
    argv = ["nft", *arguments]
    return programs.run(argv, timeout=_TIMEOUT, stdin=stdin, env=PRIVATE, limit=_LONGEST_LISTING)


def _end(keeper: subprocess.Popen[bytes] | None) -> None:
    if keeper:
        keeper.kill()
        with suppress(subprocess.TimeoutExpired):
            keeper.communicate(timeout=_TIMEOUT)
