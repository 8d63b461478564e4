"""How the log, the controller and the workers refer to a fence device."""

import hashlib
from typing import Literal

from msgspec import json

from reberth.events.spec import Device

Power = Literal["on", "off", "unknown"]
# `misreads`: it read off while its host ran. `miswired`: its host outlived a drill.
Verdict = Literal["trusted", "misreads", "miswired"]


def key_of(device: Device) -> str:
    """Any change of the declaration gives another key, so no verdict outlives it."""
    declared = json.encode([device.agent, sorted(device.params.items())])
    return hashlib.sha256(declared).hexdigest()[:16]


def name_of(device: Device) -> str:
    return device.agent.rpartition("/")[2]
