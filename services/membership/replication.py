"""How a member's Redis rejoins the others. Sentinel elects; this keeps its choice a safe one.

Redis forgets its replication offset when it restarts, and a primary that restarts empty empties
its replicas. Nothing here acts.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from reberth.services.membership.roster import Endpoint

# Values of `replica-priority`. Sentinel promotes the lowest, but never 0.
NEVER, FIRST, USUAL, LAST = 0, 1, 100, 200


class View(NamedTuple):
    """What one Sentinel says."""

    primary: Endpoint
    epoch: int
    failing_over: bool = False
    peers: int = 0  # The replicas or the other Sentinels that it knows, whichever are more.


class Copy(NamedTuple):
    """What one Redis says."""

    is_primary: bool
    progress: int  # Rises with every acknowledged write, and is 0 on an empty server.
    linked: bool = False  # It is a replica, and in step with its primary.
    replicas: frozenset[Endpoint] = frozenset()  # Those in step with it.


def agreed_primary(views: Collection[View], servers: int) -> Endpoint | None:
    """A majority of the Sentinels includes one that took part in the last failover."""
    if 2 * len(views) <= servers or any(view.failing_over for view in views):
        return None
    return max(views, key=lambda view: view.epoch).primary


def may_start_empty(others: Sequence[Copy | None]) -> bool:
    """As the primary. If not, it stays away, and Sentinel promotes a server that has the data."""
    return all(copy is not None and copy.progress == 0 for copy in others)


def priority_after_restart(own: Copy, others: Sequence[Copy | None]) -> int:
    """Until it has caught up. Between them, any two servers have every acknowledged write."""
    answering = [copy for copy in others if copy]
    if not (own.progress and answering) or any(copy.is_primary for copy in answering):
        return NEVER
    furthest = max(copy.progress for copy in answering)
    return FIRST if own.progress > furthest else USUAL if own.progress == furthest else NEVER
