"""A host's two streams as its agent uses them, and as `adopt` and `doctor` look into them."""

import time
from collections import deque
from collections.abc import Mapping

import msgspec
import structlog

from reberth.events.errors import ReberthError
from reberth.events.orders import ToAgent
from reberth.events.redis import streams
from reberth.events.redis.connection import (
    ASK_RUN_ID,
    RedisConnection,
    Request,
    parse_info,
    run_id_in,
)
from reberth.events.redis.memory import Memory
from reberth.events.reports import Inspected, Report

CAP = 2048  # Entries in an inbox.
KEPT = 30.0  # Seconds for which the leader leaves an entry in either stream.
MAX_BYTES = 16 * 2**20  # Of one entry.
_PAGE = 500
_OVERHEAD = 1.25  # Redis rounds each allocation up, by a quarter at most.

log = structlog.get_logger()

_decode_order = msgspec.json.Decoder(ToAgent).decode
_decode_report = msgspec.json.Decoder(Report).decode


class ServerChanged(ReberthError):
    def __init__(self) -> None:
        super().__init__("server-changed", "Redis has restarted or has a new primary")


def parse_report(entry: streams.Entry) -> Report | None:
    report: Report | None = streams.parse(_decode_report, entry[1], MAX_BYTES)
    return report


class AgentStreams:
    """Each exchange also asks which server it was with, on the same connection."""

    def __init__(self, link: RedisConnection, host: str) -> None:
        self._link = link
        self._inbox = link.keys.inbox(host)
        self._orders = link.keys.orders(host)
        self._run_id: str | None = None
        self._cursor = streams.START
        self._sizes: deque[int] = deque()  # Of the latest reports, which the inbox may still hold.
        self._held = 0
        self._allowed = MAX_BYTES

    def attach(self) -> str:
        """Earlier orders are passed over: they were meant for an earlier incarnation."""
        last, info = self._link.run([streams.newest(self._orders), ASK_RUN_ID])
        self._cursor = last[0][0] if last else streams.START
        self._run_id = run_id_in(parse_info(info))
        self._learn_allowance()
        return self._run_id

    def report(self, *reports: Report) -> None:
        expected = self._run_id
        appends = filter(None, map(self._appending, reports))
        *_, info = self._link.run([*appends, ASK_RUN_ID])
        self._check(expected, info)

    def _learn_allowance(self) -> None:
        if allowance := Memory.of(self._link).inbox_allowance:
            self._allowed = int(allowance / _OVERHEAD)

    def _appending(self, report: Report) -> Request | None:
        """Redis has no quota, so each append drops what the inbox has no room for beside it."""
        entry = streams.encode(report)
        if len(entry) > self._allowed:
            self._learn_allowance()  # `maxmemory` may have been raised.
        if len(entry) > (most := min(self._allowed, MAX_BYTES)):
            kind = type(report).__name__
            log.error("a report is too large to send", kind=kind, size=len(entry), limit=most)
            return None
        self._sizes.append(len(entry))
        self._held += len(entry)
        while self._held > self._allowed or len(self._sizes) > CAP:
            self._held -= self._sizes.popleft()
        # Small reports leave room for those of an earlier agent, or of a second with this name.
        kept = CAP if max(self._sizes) * CAP <= self._allowed else len(self._sizes)
        return ("XADD", self._inbox, "MAXLEN", kept, "*", streams.FIELD, entry)

    def orders(self, timeout: float) -> list[ToAgent]:
        expected = self._run_id
        request = streams.read({self._orders: self._cursor}, _PAGE, timeout)
        reply, info = self._link.run([request, ASK_RUN_ID], timeout)
        self._check(expected, info)
        entries = streams.pages(reply).get(self._orders, [])
        if entries:
            self._cursor = entries[-1][0]
        parsed = (streams.parse(_decode_order, fields, MAX_BYTES) for _, fields in entries)
        return [order for order in parsed if order is not None]

    def _check(self, expected: str | None, info: bytes) -> None:
        if not expected == self._run_id == run_id_in(parse_info(info)):
            raise ServerChanged


def agents(link: RedisConnection) -> list[str]:
    """The hosts whose agents reported lately, declared or not."""
    keys = link.scan(link.keys.inbox("*"))
    since = link.now() - KEPT
    lasts = link.attempt([streams.newest(key) for key in keys])
    return [
        key.removeprefix(link.keys.inbox(""))
        for key, last in zip(keys, lasts, strict=True)
        if isinstance(last, list) and last and streams.time_of(last[0][0]) >= since
    ]


def inspections(
    link: RedisConnection, ids: Mapping[str, str], timeout: float
) -> dict[str, Inspected]:
    """Each host's answer to the `Inspect` command with its id, if it gives one in time."""
    deadline = time.monotonic() + timeout
    names = {link.keys.inbox(host): host for host in ids}
    cursors = dict.fromkeys(names, streams.START)
    answers = {}
    while cursors and (left := deadline - time.monotonic()) > 0:
        reply = link.call(*streams.read(cursors, _PAGE, left), blocks=left)
        for key, entries in streams.pages(reply).items():
            cursors[key] = entries[-1][0]
            for report in map(parse_report, entries):
                if isinstance(report, Inspected) and report.id == ids[names[key]]:
                    answers[names[key]] = report
                    cursors.pop(key, None)
    return answers
