from reberth.events import chain
from reberth.events.facts import AlertRaised
from reberth.events.reports import Heartbeat


def sealed(count, after=chain.GENESIS, message=""):
    positions = range(after.position + 1, after.position + count + 1)
    alert = {"code": "test", "subject": "pool", "message": message}
    return chain.seal_all(after, [AlertRaised(v=1, position=at, **alert) for at in positions])


def beat(seq=1):
    return Heartbeat(boot=1, incarnation=1, seq=seq, revision=1)
