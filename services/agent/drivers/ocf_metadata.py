"""What an OCF agent's `meta-data` advises."""

import re
from xml.etree import ElementTree

_TIMEOUT = re.compile(r"(\d{1,9})\s*([a-z]*)")
_SECONDS = {"": 1, "s": 1, "sec": 1, "ms": 0.001, "m": 60, "min": 60, "h": 3600, "hr": 3600}


def advised_timeouts(xml: str) -> dict[str, float]:
    """By action, and the longest where one is listed for several roles or depths."""
    try:
        actions = ElementTree.fromstring(xml.lstrip()).findall("actions/action")
    except ElementTree.ParseError:
        return {}
    advised: dict[str, float] = {}
    for action in actions:
        name, given = action.get("name", ""), _TIMEOUT.fullmatch(action.get("timeout", ""))
        if given and given[2] in _SECONDS:
            advised[name] = max(advised.get(name, 0), int(given[1]) * _SECONDS[given[2]])
    return advised
