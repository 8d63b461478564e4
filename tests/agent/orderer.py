"""A stand-in for the controller, to put orders to one real agent through a real Redis."""

from itertools import count

from reberth.events.orders import Order, Survey
from reberth.events.redis import streams
from reberth.events.redis.inboxes import parse_report
from reberth.events.redis.published import PublishedState
from reberth.events.reports import Heartbeat, Inventory, Update
from tests.waiting import until

PATIENCE = 120
_generations = count(1)


class Orderer:
    def __init__(self, link, host):
        self.host = host
        self._link = link
        self._cursor = streams.START
        self._reports = []

    def reports(self, kind=object):
        key = self._link.keys.inbox(self.host)
        while entries := self._link.call("XRANGE", key, b"(" + _bytes(self._cursor), "+"):
            self._cursor = entries[-1][0]
            self._reports += map(parse_report, entries)
        return [report for report in self._reports if isinstance(report, kind)]

    def reconnect(self):
        self._link.redis.connection_pool.disconnect()

    def until(self, condition, what="the condition"):
        return until(condition, what, PATIENCE)

    def await_inventory(self, wanted=lambda inventory: True):
        def latest():
            return next(filter(wanted, self.reports(Inventory)[-1:]), None)

        return self.until(latest, f"an inventory from {self.host}")

    def await_incarnation(self, number):
        return self.await_inventory(lambda inventory: inventory.incarnation == number)

    def history(self, resource):
        """Everything that was said of it, in order."""
        said = []
        for report in self.reports(Inventory | Update):
            if isinstance(report, Inventory) and resource in report.resources:
                said.append(report.resources[resource])
            elif isinstance(report, Update) and report.resource == resource:
                said.append(report.seen)
        return said

    def await_seen(self, resource, **fields):
        """Until the latest word on it has these fields."""

        def fits(seen):
            return all(getattr(seen, name) == value for name, value in fields.items())

        def latest():
            return next(filter(fits, self.history(resource)[-1:]), None)

        return self.until(latest, f"{resource} to have {fields}")

    def send(self, message):
        PublishedState(self._link).send([(self.host, message)])

    def order(self, op, resource, spec, **fields):
        inventory, generation = self.await_inventory(), next(_generations)
        stamp = {name: getattr(inventory, name) for name in ("identity", "boot", "incarnation")}
        fields |= stamp | {"generation": generation, "position": generation}
        self.send(Order(op=op, resource=resource, host=self.host, spec=spec, **fields))
        return generation

    def result(self, resource, generation):
        def ended():
            said = self.history(resource)
            return next((s for s in said if s.generation == generation and s.result), None)

        return self.until(ended, f"order {generation} on {resource} to end")

    def do(self, op, resource, spec, **fields):
        return self.result(resource, self.order(op, resource, spec, **fields))

    def survey(self, **fields):
        """Once this returns, the agent has also read whatever was sent before."""
        nonce = f"n{next(_generations)}"
        self.send(Survey(nonce=nonce, **fields))
        self.until(lambda: any(h.surveyed == nonce for h in self.reports(Heartbeat)), "an echo")


def _bytes(text):
    return text if isinstance(text, bytes) else text.encode()
