"""Redis users that can do what their role needs and no more."""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from reberth.events.redis.keys import Keys

_GREETING = "+ping +select +info +time"
_READING = "+get +mget +getrange +exists +hget +hmget +hgetall +xrange +xrevrange +xread +xlen"
_DATA = "+@read +@write +@transaction +eval +evalsha +script|load -@dangerous"


class User(NamedTuple):
    name: str
    rules: str

    def line(self, password: str) -> str:
        """For an ACL file. It holds only the password's hash."""
        return f"user {self.name} reset on #{sha256(password.encode()).hexdigest()} {self.rules}"


def users(prefix: str, hosts: Iterable[str]) -> list[User]:
    agents = {f"agent-{host}": agent_rules(prefix, host) for host in hosts}
    return [User(f"{prefix}-{role}", rules) for role, rules in (roles(prefix) | agents).items()]


def agent_rules(prefix: str, host: str) -> str:
    keys = Keys(prefix)
    return f"%W~{keys.inbox(host)} %R~{keys.orders(host)} +xadd +xread +xrevrange {_GREETING}"


def roles(prefix: str) -> dict[str, str]:
    keys = Keys(prefix)
    everything, queues = f"{prefix}:*", f"{keys.queues}*"
    # What is in parentheses is a further set of rights, on other keys.
    looking = f"%R~{keys.log}* %R~{keys.board('*')} %R~{keys.halted} {_READING} {_GREETING}"
    posting = f"(~{keys.commands}* ~{keys.outcome('*')} +eval +xlen +incr +set +xadd +mget) +wait"
    answering = f"%R~{keys.outcome('*')} %R~{keys.tokens}"
    return {
        "controller": f"~{everything} ~{queues} {_DATA} +wait {_GREETING}",
        "worker": (
            f"~{queues} {_DATA} {_GREETING} (%R~{keys.board('*')} {_READING}) "
            f"(%W~{keys.orders('*')} %W~{keys.notes} +xadd)"
        ),
        "operator": (
            f"{looking} {answering} %R~{keys.inbox('*')} %R~{queues} "
            f"+scan +smembers +llen {posting}"
        ),
        "viewer": looking,
        "admin": f"~{everything} %R~{queues} {_DATA} +wait {_GREETING}",
    }
