"""Find fence devices that can prove nothing: they cut no power, or two hosts share them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from reberth.events.devices import name_of
from reberth.events.spec import Device, HostSpec
from reberth.events.support.text import listing, printable
from reberth.services.poolfile.problems import Findings, Place, Problem

_CUTS_NO_POWER = re.compile(
    r"""fence_(
        scsi | mpath | brocade | sanbox2 | cisco_mds | ifmib  # Close a path to storage or network.
        | sbd | watchdog | crosslink  # Ask the host to reset itself.
        | kdump | heuristics | ack_manual  # Only wait, or pass on an opinion.
        | compute | evacuate  # Only tell OpenStack that the host is down.
    )(?![a-z0-9])""",
    re.VERBOSE,
)
# Parameters that say how to reach a device, not which. Any other is taken to say which.
_HOW = re.compile(
    r""".*(passw(or)?d|secret|token|timeout|retr(y|ies)|sleep|prompt|cookie|cert).*
    | (snmp|ssh|ssl|tls|verbose|debug|inet[46]|disable|suppress).*
    | (.*tool|telnet|sudo|gnutlscli|vboxmanage|powerman|openstack)_path
    | (api|access)_?key | (api|drac|hmc|ribcl)_?version
    | username | login | email | community | identity_file | auth | privlvl | hexadecimal_kg
    | lanplus | cipher | secure | insecure | notls | (use_)?sudo | method | delay | power_wait
    | quiet | logfile | (plug_)?separator | missing_as_off | port_as_ip""",
    re.VERBOSE,
)
_OLD_NAMES = {"ipaddr": "ip", "port": "plug", "node_name": "nodename", "hidden_page": "page"}
_USUAL_PORTS = ("22", "23", "80", "161", "443", "623")
_USUAL_FOLDER = re.compile(r"^(/usr(/local)?)?/s?bin/")
# Agents that are different ways into one piece of hardware.
_HARDWARE = {
    "bmc": re.compile(r"fence_(ipmilan(plus)?|idrac|imm|redfish|ilo\d?(_ssh)?)"),
    "apc": re.compile(r"fence_(apc|apc_snmp|tripplite_snmp)"),
}

_Outlet = tuple[str, tuple[tuple[str, str], ...]]


class Unfit(NamedTuple):
    place: Place
    device: Device
    code: Literal["cuts-no-power", "shared-fence-device"]
    reason: str


def cuts_power(agent: str) -> bool:
    """By its name or its path. An agent that we do not know is taken to cut power."""
    return not _CUTS_NO_POWER.match(agent.rpartition("/")[2])


def address(device: Device) -> dict[str, str]:
    """The parameters that say which outlet is meant, each in one spelling."""
    spelt = {key.lower().replace("-", "_"): value.strip() for key, value in device.params.items()}
    found = {
        _OLD_NAMES.get(key, key): value
        for key, value in spelt.items()
        if value and not _HOW.fullmatch(key)
    }
    if found.get("ipport") in _USUAL_PORTS:
        del found["ipport"]
    if _hardware(device) == "bmc" and "plug" in found:  # It has no plugs, but takes one for `ip`.
        found.setdefault("ip", found.pop("plug"))
    if "ip" in found and not found["ip"].startswith(("env:", "file:")):
        found["ip"] = found["ip"].lower().removesuffix(".")
    return found


def _hardware(device: Device) -> str:
    agent = _USUAL_FOLDER.sub("", device.agent)
    return next((kind for kind, agents in _HARDWARE.items() if agents.fullmatch(agent)), agent)


def _outlets(device: Device) -> Iterator[_Outlet]:
    where = address(device)
    for plug in map(str.strip, where.pop("plug", "").split(",")):
        number = plug.lstrip("0") if plug.isdigit() else plug
        yield _hardware(device), (*sorted(where.items()), ("plug", number))


def _declared(hosts: Mapping[str, HostSpec]) -> Iterator[tuple[str, Place, Device]]:
    for name, host in hosts.items():
        for number, level in enumerate(host.fence, 1):
            for position, device in enumerate(level.devices, 1):
                within: Place = ("all", position) if len(level.devices) > 1 else ()
                yield name, ("hosts", name, "fence", number, *within), device


def unfit(hosts: Mapping[str, HostSpec]) -> dict[str, list[Unfit]]:
    """By host. Nothing says whose a shared device really is, so it is unfit for all of them."""
    declared = [(*each, list(_outlets(each[2]))) for each in _declared(hosts)]
    users: dict[_Outlet, dict[str, None]] = defaultdict(dict)
    for name, _, _, outlets in declared:
        for outlet in outlets:
            users[outlet][name] = None
    found: dict[str, list[Unfit]] = defaultdict(list)
    for name, place, device, outlets in declared:
        agent = printable(name_of(device))
        rival = next((host for each in outlets for host in users[each] if host != name), None)
        if not cuts_power(device.agent):
            found[name].append(Unfit(place, device, "cuts-no-power", f"{agent} cuts no power"))
        elif rival:
            reason = f"the same {agent} device is declared for {rival}"
            found[name].append(Unfit(place, device, "shared-fence-device", reason))
    return dict(found)


_REMEDIES = {
    "cuts-no-power": "use a BMC, a switched outlet or { watchdog = true }",
    "shared-fence-device": "give each host its own address or plug",
}


def problems(hosts: Mapping[str, HostSpec], since: Mapping[str, HostSpec]) -> list[Problem]:
    """Only what a change brings, so that a pool stored with such a device takes other changes."""
    found = Findings()
    if hosts != since:
        stored = unfit(since)
        for name, devices in unfit(hosts).items():
            for each in devices:
                if all(each.device != old.device for old in stored.get(name, ())):
                    found.add(each.place, each.code, f"{each.reason}; {_REMEDIES[each.code]}")
    return found.problems


def warning(hosts: Mapping[str, HostSpec]) -> str | None:
    """For a file that is only asked about or simulated."""
    reasons = [f"{name} ({found[0].reason})" for name, found in unfit(hosts).items()]
    return f"`apply` would refuse the fence of {listing(reasons, 2)}" if reasons else None
