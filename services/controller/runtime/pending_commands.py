"""The commands that the engine has been given and has not answered yet."""

from collections import deque
from collections.abc import Iterable, Sequence

from reberth.events.commands import Command, Outcome, ReportAlive
from reberth.events.steps import Refusal
from reberth.services.controller.runtime.store import Posted

_CRASHED = Refusal("internal-error", "this command made the controller fail; see its log")


class Suspects:
    """Finds the command that crashes the engine, so that it cannot do so for ever.

    Those in hand at a crash are tried again one at a time. One that crashes it alone is refused.
    """

    def __init__(self) -> None:
        self.doubtful: set[str] = set()
        self.guilty: set[str] = set()

    def blame(self, ids: Sequence[str]) -> None:
        if len(ids) == 1 and ids[0] in self.doubtful:
            self.guilty.add(ids[0])
        self.doubtful = set(ids) - self.guilty


class PendingCommands:
    def __init__(self, suspects: Suspects) -> None:
        self._suspects = suspects
        self._refs: dict[str, list[str]] = {}
        self._queued: deque[Command] = deque()
        self._outcomes: list[Outcome] = []
        self._spent: list[str] = []
        self.in_hand: dict[str, None] = {}

    @property
    def ready(self) -> bool:
        return bool(self._queued) and not (self._suspects.doubtful and self.in_hand)

    def receive(self, posted: Iterable[Posted], stale_after: float) -> None:
        for ref, command, age in posted:
            if command is None:
                self._spent.append(ref)
            elif command.id in self._refs:
                self._refs[command.id].append(ref)
            else:
                self._refs[command.id] = [ref]
                if command.id in self._suspects.guilty:
                    self._outcomes.append(Outcome(id=command.id, refused=_CRASHED))
                elif isinstance(command, ReportAlive) and age > stale_after:
                    late = "read too late to be a sign of life"
                    self._outcomes.append(Outcome(id=command.id, message=late))
                else:
                    self._queued.append(command)

    def hand_over(self) -> list[Command]:
        commands = []
        while self.ready:
            commands.append(self._queued.popleft())
            self.in_hand[commands[-1].id] = None
        return commands

    def settle(self, answered: list[Outcome]) -> tuple[list[Outcome], list[str]]:
        """The outcomes to store, and the entries to delete in the same write."""
        outcomes, spent = self._outcomes + answered, self._spent
        self._outcomes, self._spent = [], []
        for outcome in outcomes:
            spent += self._refs.pop(outcome.id, ())
            self.in_hand.pop(outcome.id, None)
        if not self._refs:
            self._suspects.doubtful.clear()
        else:
            self._suspects.doubtful.difference_update(outcome.id for outcome in outcomes)
        return outcomes, spent
