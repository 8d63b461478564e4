"""How Redis's memory is shared out, so that a recovery always finds room."""

from typing import NamedTuple

from reberth.events.redis.connection import RedisConnection

# Shares of the limit, in the order in which a filling server meets them.
_ARCHIVE_FROM = 0.5
ALERT_FROM = 0.7
_ALERT_UNTIL = 0.65
POSTS_UNTIL = 0.85

_LONGEST_LOG = 64 * 2**20
_LARGEST_INBOX = 32 * 2**20


class Memory(NamedTuple):
    used: int
    limit: int  # `maxmemory`, or else all that the machine has. 0 if the server tells neither.

    @classmethod
    def of(cls, link: RedisConnection) -> "Memory":
        info = link.info("memory")
        limit = int(info["maxmemory"]) or int(info.get("total_system_memory", 0))
        # Redis leaves its buffers for replicas and the disk out of the count too.
        return cls(int(info["used_memory"]) - int(info.get("mem_not_counted_for_evict", 0)), limit)

    def filling(self, already: bool) -> bool:
        return self.used > (_ALERT_UNTIL if already else ALERT_FROM) * self.limit > 0

    def takes_post(self, size: int) -> bool:
        return not self.limit or self.used + size <= POSTS_UNTIL * self.limit

    @property
    def log_allowance(self) -> int:
        """Bytes beyond which the log is archived."""
        tight = self.used > _ARCHIVE_FROM * self.limit
        return min(_LONGEST_LOG, self.limit // (32 if tight else 4))

    @property
    def inbox_allowance(self) -> int:
        """Bytes to which one inbox is trimmed."""
        return min(_LARGEST_INBOX, self.limit // 8)
