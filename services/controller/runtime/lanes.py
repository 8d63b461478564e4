"""The threads that answer the engine's slow questions, and which of them goes first."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from reberth.events.errors import ReberthError
from reberth.services.controller.turn import BackgroundResult, BackgroundWork
from reberth.services.planner import effort

Deliver = Callable[[BackgroundResult], None]
_Errands = queue.SimpleQueue[tuple[BackgroundWork, Deliver] | None]

# Work that can wait still creeps on beside a loop that never rests.
_LONGEST_PAUSE, _LEAST_RUN = 1.0, 0.1

log = structlog.get_logger()


class Lanes:
    """Each lane answers in order. Unlike an executor's, their threads never delay an exit.

    Threads share one interpreter, so the background lane stands still while anything else works.
    """

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._urgent, self._background = _Errands(), _Errands()
        self._working = 0
        self._free_until = 0.0
        self._changed = threading.Condition()
        threading.Thread(target=self._serve_urgent, name="urgent", daemon=True).start()
        threading.Thread(target=self._serve_background, name="background", daemon=True).start()

    def ask(self, question: BackgroundWork, deliver: Deliver) -> None:
        (self._urgent if question.urgent else self._background).put((question, deliver))

    def close(self) -> None:
        self._urgent.put(None)
        self._background.put(None)

    @contextmanager
    def going_first(self) -> Iterator[None]:
        with self._changed:
            self._working += 1
        try:
            yield
        finally:
            with self._changed:
                self._working -= 1
                self._changed.notify()

    def _serve_urgent(self) -> None:
        for errand in iter(self._urgent.get, None):
            with self.going_first():
                self._answer(*errand)
            del errand  # It may hold a whole pool.

    def _serve_background(self) -> None:
        effort.pause_with.set(self._wait_for_others)
        for errand in iter(self._background.get, None):
            self._answer(*errand)
            del errand

    def _wait_for_others(self) -> None:
        if self._working and time.monotonic() > self._free_until:
            with self._changed:
                if not self._changed.wait_for(lambda: not self._working, _LONGEST_PAUSE):
                    self._free_until = time.monotonic() + _LEAST_RUN

    def _answer(self, question: BackgroundWork, deliver: Deliver) -> None:
        try:
            answer = BackgroundResult(question.id, question.work())
        except ReberthError as refusal:  # An answer like any other, for whoever asked.
            answer = BackgroundResult(question.id, None, refusal)
        except Exception as error:
            log.exception("a question could not be answered")
            answer = BackgroundResult(question.id, None, error)
        deliver(answer)
        self._wake()
