"""A `Quarantiner` on a lab host, without the rest of the agent.

Run as a program, it answers each line of JSON on its input with one on its output.
"""

import json
import sys

from reberth.events.redis.server import Server
from reberth.events.spec import ResourceSpec, StorageSpec
from reberth.services.agent.isolation.quarantiner import Quarantiner
from reberth.services.agent.options import AgentOptions
from reberth.services.agent.tasks import Freeze, Thaw


def answer(quarantiner, verb, guests=None, storage=()):
    specs = {name: ResourceSpec(xml=xml) for name, xml in (guests or {}).items()}
    if verb == "hold":
        return quarantiner.hold(Freeze(specs, tuple(StorageSpec(**each) for each in storage)))
    if verb == "discard":
        return quarantiner.discard(*specs.popitem())
    return quarantiner.release(Thaw())


if __name__ == "__main__":
    made = Quarantiner(AgentOptions(server=Server(sys.argv[1]), host="lab"))
    for line in sys.stdin:
        print(json.dumps(answer(made, **json.loads(line))), flush=True)
