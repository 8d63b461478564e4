"""An engine fed by hand, for reports that no well-behaved agent would send."""

from itertools import count

from reberth.events.commands import Apply
from reberth.events.reports import Heartbeat, Inventory, Machine
from reberth.events.spec import Device, FenceLevel, HostSpec, PoolSpec, ResourceSpec
from reberth.services.controller.engine import Engine
from reberth.services.controller.turn import BackgroundResult, Elected, Heard, Now
from reberth.services.projector.state import State
from reberth.services.projector.views import status


def device_of(host):
    return Device("fence_dummy", {"status_file": host})


class Voice:
    """One boot of one machine."""

    def __init__(self, host, boot=1, identity=None, **resources):
        self.host, self.resources, self.surveyed, self.revision = host, resources, None, 0
        self.stamp = {"identity": identity or host, "boot": boot, "incarnation": 1}
        self.others = {}
        self._seq = count(1)

    def inventory(self, position=0):
        self.revision += 1
        boot_id = "{identity}-{boot}".format(**self.stamp)
        machine = Machine(drivers=("libvirt", "ocf"))
        about = {"boot_id": boot_id, "position": position, "resources": self.resources}
        return self._say(Inventory, machine=machine, others=self.others, **about)

    def beat(self):
        return self._say(Heartbeat, surveyed=self.surveyed)

    def _say(self, kind, **fields):
        report = kind(**self.stamp, seq=next(self._seq), revision=self.revision, **fields)
        return Heard(self.host, report)


class Rig:
    def __init__(self, *voices, resources=("db",)):
        self.engine = Engine(State(), "term")
        self.now, self.events, self.voices, self.outcomes = 0.0, [], list(voices), {}
        self.jobs = []
        self.turn(Elected("leader", "server"))
        self.declare([voice.host for voice in voices], resources)
        self.turn(*(voice.inventory() for voice in voices))
        self.run(4)

    def declare(self, hosts, resources, **spec):
        pool = PoolSpec(
            hosts={host: HostSpec(fence=(FenceLevel((device_of(host),)),)) for host in hosts},
            resources=dict.fromkeys(resources, ResourceSpec(**spec)),
        )
        self.turn(Apply(id=f"apply-{self.now}", pool=pool))

    def turn(self, *inputs, caught_up=True):
        turn = self.engine.turn(Now(self.now, 1e9 + self.now), inputs, caught_up)
        self.events += turn.events
        self.jobs += turn.jobs
        self.outcomes |= {outcome.id: outcome for outcome in turn.outcomes}
        for host, notice in turn.notices:
            for voice in self.voices:
                if voice.host == host and getattr(notice, "nonce", None):
                    voice.surveyed = notice.nonce
        for question in turn.background:
            self.turn(BackgroundResult(question.id, question.work()))
        return turn

    def run(self, seconds, **how):
        for _ in range(seconds):
            self.now += 1
            self.turn(*(voice.beat() for voice in self.voices), **how)

    def logged(self, tag):
        return [event for event in self.events if event.__struct_config__.tag == tag]

    @property
    def status(self):
        return status(self.engine.state)

    @property
    def alerts(self):
        return [alert.code for alert in self.status.alerts]
