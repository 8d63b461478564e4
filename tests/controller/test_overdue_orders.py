from msgspec.structs import replace

from reberth.events.reports import Heartbeat
from reberth.services.controller.turn import Heard
from tests.agent import rig as agents
from tests.controller.rig import Rig, Voice


def test_an_order_is_not_overdue_while_an_advised_timeout_runs():
    agent = agents.Rig()
    agent.hold = agents.works("start")
    agent.order("start", 1, "db", agents.SERVICE)
    agent.core.allow("db", agent.now + 300)

    class Relay(Voice):
        def beat(self):
            agent.wait(1)
            heard = super().beat()
            return Heard(
                self.host, replace(heard.report, in_time=agent.told(Heartbeat)[-1].in_time)
            )

    pool = Rig(Relay("h1"), resources=())
    pool.declare(["h1"], ["db"])
    pool.run(290)
    assert [order.op for order in pool.logged("order.issued")] == ["start"]
    assert "order-overdue" not in pool.alerts
    pool.run(60)
    assert "order-overdue" in pool.alerts
