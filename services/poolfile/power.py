"""Which fence agents cut a host's power."""

import re

_CUTS_NO_POWER = re.compile(
    r"""fence_(
        scsi | mpath | brocade | sanbox2 | cisco_mds | ifmib  # Close a path to storage or network.
        | sbd | watchdog | crosslink  # Ask the host to reset itself.
        | kdump | heuristics | ack_manual  # Only wait, or pass on an opinion.
        | compute | evacuate  # Only tell OpenStack that the host is down.
    )(?![a-z0-9])""",
    re.VERBOSE,
)


def cuts_power(agent: str) -> bool:
    """By its name or its path. An agent that we do not know is taken to cut power."""
    return not _CUTS_NO_POWER.match(agent.rpartition("/")[2])
