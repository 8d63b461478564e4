import queue
import threading
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from reberth.events.errors import ReberthError
from reberth.services.controller.runtime import lanes as lanes_module
from reberth.services.controller.runtime.lanes import Lanes
from reberth.services.controller.turn import BackgroundWork
from reberth.services.planner.effort import FULL, Budget
from tests.waiting import until


@pytest.fixture
def lanes():
    with closing(Lanes(lambda: None)) as running:
        yield running


def search():
    budget = Budget(FULL)
    while budget.spend(1000):
        pass
    return "found"


def test_a_background_search_stands_still_for_urgent_work(lanes, monkeypatch):
    monkeypatch.setattr(lanes_module, "_LONGEST_PAUSE", 600)
    answers, begun, go_on = queue.SimpleQueue(), threading.Event(), threading.Event()
    lanes.ask(
        BackgroundWork(1, lambda: (begun.set(), go_on.wait(), search())[2], True), answers.put
    )
    assert begun.wait(60)
    lanes.ask(BackgroundWork(2, search, False), answers.put)
    until(lambda: lanes._changed._waiters or not answers.empty())
    go_on.set()
    assert [answers.get(timeout=60)[:2] for _ in "12"] == [(1, "found"), (2, "found")]


def test_it_ends_even_beside_a_loop_that_never_rests(lanes, monkeypatch):
    monkeypatch.setattr(lanes_module, "_LONGEST_PAUSE", 0.01)
    answers = queue.SimpleQueue()
    with lanes.going_first():
        lanes.ask(BackgroundWork(1, search, False), answers.put)
        assert answers.get(timeout=60).value == "found"


@pytest.mark.parametrize("error", [ReberthError("no-room", "no room"), ZeroDivisionError()])
def test_only_a_bug_in_planning_is_logged_with_a_traceback(lanes, error):
    def work():
        raise error

    answers = queue.SimpleQueue()
    with capture_logs() as said:
        lanes.ask(BackgroundWork(1, work, True), answers.put)
        assert answers.get(timeout=60).error is error
    assert bool(said) != isinstance(error, ReberthError)
