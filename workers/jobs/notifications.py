"""The job that delivers an alert to the pool's notifiers."""

from reberth.events.jobs import Notified
from reberth.events.views import Message
from reberth.workers.jobs.requests import Deliver, Post, ReadMessage, Work


def notify(position: str) -> Work[None]:
    """Try each notifier once. The controller asks again if any failed."""
    message: Message | None = yield ReadMessage(int(position))
    if message is None:
        return
    problems = []
    for number, notifier in enumerate(message.notifiers, start=1):
        if problem := (yield Deliver(notifier, int(position), message)):
            problems.append(f"notifier {number}: {problem}")
    yield Post(Notified(position=int(position), problem="; ".join(problems) or None))
