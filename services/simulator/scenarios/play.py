"""Play a scenario, one step at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from reberth.events.commands import Outcome
from reberth.events.steps import Refusal
from reberth.events.views import Status
from reberth.services.simulator.scenarios import fault_steps
from reberth.services.simulator.scenarios.expectations import Scene
from reberth.services.simulator.scenarios.script import Script, Step
from reberth.services.simulator.world.clock import EPOCH
from reberth.services.simulator.world.recorder import Action, Line, Violation
from reberth.services.simulator.world.simulation import World, muted

_ANSWER_WITHIN = 5.0
_NO_REDIS = Refusal("redis-unreachable", "Redis does not answer")


@dataclass
class Played:
    step: str
    status: Status
    actions: list[Action]
    lines: list[Line] = field(repr=False)
    outcome: Outcome | None
    failure: Refusal | None  # An unmet expectation, or a broken promise.
    restless: bool  # Things were still happening when its time was up.

    @property
    def refused(self) -> str | None:
        return self.outcome.refused.code if self.outcome and self.outcome.refused else None


def play(script: Script, world: World | None = None) -> Iterator[Played]:
    """It ends early only if the pool is refused or the safety invariant is broken."""
    player = _Player(script, world or World())
    yield (played := player.boot())
    for step in script.steps:
        if played.failure and played.failure.code != "unmet-expectation":
            return
        yield (played := player.play(step))


class _Player:
    def __init__(self, script: Script, world: World) -> None:
        self._script = script
        self._world = world
        self._latest: Callable[[], Outcome | None] = lambda: None  # The latest command's.
        self._lately = self._booted = 0  # Where their actions begin.

    def boot(self) -> Played:
        def begin() -> None:
            self._await(self._world.boot(self._script.pool))

        played = self._record("boot", begin, waits=True)
        self._booted = len(self._world.recorder.actions)
        if played.outcome and not played.failure:
            played.failure = played.outcome.refused  # Steps on an empty pool would prove nothing.
        return played

    def play(self, step: Step) -> Played:
        if step.kind != "expectation":
            self._lately = len(self._world.recorder.actions)
        act = {"fault": self._inject, "expectation": self._expect, "command": self._command}
        return self._record(step.text, lambda: act[step.kind](step), step.waits)

    def _record(self, text: str, act: Callable[[], str | None], waits: bool) -> Played:
        world, recorder = self._world, self._world.recorder
        lines, actions, earlier = len(recorder.lines), len(recorder.actions), self._latest
        failure, restless = None, False
        try:
            with muted():
                if found := act():
                    failure = Refusal("unmet-expectation", found)
                restless = waits and not world.settle()
        except Violation as violation:
            failure = Refusal(violation.code, violation.message)
        outcome = None if self._latest is earlier else self._latest()
        news = recorder.actions[actions:], recorder.lines[lines:]
        return Played(text, world.status(), *news, outcome, failure, restless)

    def _inject(self, step: Step) -> None:
        assert step.form
        if step.form.handler is not fault_steps.wait:
            self._world.recorder.changed_at = self._world.clock.now
        step.form.handler(self._world, **step.arguments)
        if step.form.handler is fault_steps.fail and step.waits:
            fault_steps.await_monitors(self._world, **step.arguments)  # type: ignore[arg-type]
        if step.form.handler in (fault_steps.misread_fence, fault_steps.mend_fence) and step.waits:
            fault_steps.await_checks(self._world, **step.arguments)  # type: ignore[arg-type]

    def _expect(self, step: Step) -> str | None:
        assert step.form
        actions = self._world.recorder.actions
        counted = actions[self._lately :], actions[self._booted :]
        scene = Scene(self._world, self._world.status(), self._latest(), *counted)
        found: str | None = step.form.handler(scene, **step.arguments)
        return found

    def _command(self, step: Step) -> None:
        command = step.command_at(EPOCH + self._world.clock.now)
        if command and self._world.server.up:
            self._await(self._world.post(command))
        elif command:
            self._latest = lambda: Outcome(refused=_NO_REDIS)

    def _await(self, id: str) -> None:
        """Even a step that does not wait learns whether it was refused."""
        self._latest = lambda: self._world.outcome(id)
        self._world.run_until(self._latest, _ANSWER_WITHIN, tick=0.01)
