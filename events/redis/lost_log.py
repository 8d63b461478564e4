"""A server that came back empty: the mark that holds every controller still, and its removal."""

from collections.abc import Sequence

from reberth.events import chain, facts
from reberth.events.chain import GENESIS, Head
from reberth.events.redis import inboxes, streams
from reberth.events.redis.connection import RedisConnection
from reberth.events.reports import Inventory, Report

REMEDY = "load a backup with `reberth restore FILE`, or start afresh with `reberth log begin`"
_PAGE = 64

# Taking the token away stops a controller that already leads the blank log.
_MARK = """
local head, begun, lost, token, lease, vitals = unpack(KEYS)
if (redis.call('GET', head) or ARGV[1]) ~= ARGV[2] then return 0 end
if redis.call('EXISTS', begun) == 1 then return 0 end
redis.call('SET', lost, ARGV[3], 'NX')
redis.call('DEL', token, lease, vitals)
return 1
"""


def is_blank(head: Head, first_page: Sequence[bytes]) -> bool:
    """Whether the log is empty, or is one that a controller began and no pool was declared in."""
    if head == GENESIS:
        return not first_page
    if len(first_page) < head.position:
        return False
    events = chain.decode_all(list(first_page))
    declared = any(isinstance(each, facts.PoolChanged | facts.PoolRestored) for each in events)
    return events[0].position == 1 and isinstance(events[0], facts.LeaderElected) and not declared


def testimony(host: str, report: Report | None) -> str | None:
    """Only a declared pool gives orders, so an agent that had one proves that there was a log."""
    if isinstance(report, Inventory) and report.position:
        return f"{host} has acted on its event {report.position}"
    return None


def find(link: RedisConnection, head: Head, evidence: str | None) -> str | None:
    """Why the blank log at `head` must not be led. The reason is stored for all to see."""
    keys = link.keys
    begun, lost = link.call("MGET", keys.begun, keys.lost)
    if begun:
        return None
    if lost:
        return str(lost.decode(errors="replace"))
    if not (evidence := evidence or _in_inboxes(link)):
        return None
    why = f"Redis has lost the pool's log ({evidence}); {REMEDY}"
    named = (keys.head, keys.begun, keys.lost, keys.token, keys.lease, keys.vitals)
    link.call("EVAL", _MARK, len(named), *named, bytes(GENESIS), bytes(head), why)
    return why


def begin(link: RedisConnection) -> None:
    """Let the controllers lead a blank log, whatever they and the agents remember."""
    link.call("SET", link.keys.begun, 1)
    link.confirmed(("DEL", link.keys.lost, link.keys.halted))


def _in_inboxes(link: RedisConnection) -> str | None:
    """An agent opens with its inventory when it finds a new server."""
    keys = link.scan(link.keys.inbox("*"))
    pages = link.attempt([("XRANGE", key, "-", "+", "COUNT", _PAGE) for key in keys])
    for key, page in zip(keys, pages, strict=True):
        entries: list[streams.Entry] = page if isinstance(page, list) else []
        for report in map(inboxes.parse_report, entries):
            if said := testimony(key.removeprefix(link.keys.inbox("")), report):
                return said
    return None
