"""healthy.py controller | worker | agent HOST | api URL: exit 0 if that part is doing its job."""

import sys
from urllib.request import urlopen

from reberth.events.client import Client
from reberth.events.redis.inboxes import agents


def healthy(part: str, subject: str = "") -> bool:
    if part == "api":
        return urlopen(f"{subject}/readyz", timeout=5).status == 200
    with Client() as client:
        if part == "controller":  # A standby is well as long as somebody leads.
            return client.board.led()
        if part == "agent":
            return subject in agents(client.link)
        from reberth.workers.queues import live_workers

        return all(live_workers(client.link.redis, client.link.keys.prefix).values())


if __name__ == "__main__":
    sys.exit(not healthy(*sys.argv[1:]))
