"""Times are found in a log that a wrong clock has stamped for a while."""

import pytest

from reberth.events import chain, facts
from reberth.events.chain import GENESIS
from reberth.events.redis.log import Log
from reberth.services.api.replay_cache import ReplayCache
from reberth.services.audit import filters, replay, transfer
from reberth.services.audit.moments import Moment
from reberth.services.audit.sources import Stored

EPOCH, YEAR = 1.9e9, 3.2e7

pytestmark = pytest.mark.live


@pytest.mark.parametrize("jump", [YEAR, -YEAR])
@pytest.mark.parametrize("wrong", [range(1, 4), range(8, 13), range(3, 18), range(17, 21)], ids=str)
def test_every_true_time_is_found(link, jump, wrong):
    stamps = {n: EPOCH + n + jump * (n in wrong) for n in range(1, 21)}
    events = [
        facts.ModeSet(mode="observe", v=facts.FORMAT_VERSION, position=n, at=at)
        for n, at in stamps.items()
    ]
    log = Log(link)
    log.restore([chain.seal_all(GENESIS, events)[0]])
    cache = ReplayCache(log)
    for n in stamps.keys() - wrong:
        moment = Moment(at=stamps[n] + 0.1)
        assert cache.state(moment).position == replay.state_at(Stored(log), moment).position == n
        assert transfer.archivable(log, moment) == range(1, min(n + 1, 20))
        for wanted in (filters.Filter(since=moment), filters.Filter(until=moment)):
            expected = list(filter(wanted.matches, events))
            assert list(filters.from_log(log, wanted)) == expected
            assert filters.latest(log, wanted, 20) == expected
