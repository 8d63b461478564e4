"""The jobs that speak to fence devices. Only `fence` cuts power, and only under a claim."""

from contextlib import suppress
from typing import Literal

from reberth.events.notes import ClaimAsked, FenceChecked, FenceReported, PowerRead
from reberth.events.spec import Device
from reberth.events.views import Target
from reberth.events.words import listing
from reberth.workers.requests import (
    Action,
    BeginClaim,
    CallDevice,
    Offline,
    Pause,
    Post,
    Reading,
    ReadTargets,
    Work,
)

CLAIM_PATIENCE = 30.0
_FIRST_GLANCE, _LONGEST_GLANCE = 0.005, 0.25
_REPORT_RETRY = 0.5

Level = tuple[Device, ...]


def fence(host: str) -> Work[None]:
    """Claim the attempt, switch the host off, read that back, and end the claim with the result."""
    target = yield from read_target(host)
    if target is None or target.attempt is None:
        return
    claim, claimant = yield BeginClaim()
    asked = ClaimAsked(host=host, claim=claim, attempt=target.attempt, claimant=claimant)
    off, message = False, "the claim was not granted in time, so no device was called"
    if granted := (yield from obtain_claim(asked)):
        off, message = yield from _cut_power(host, granted, claim)
    # Also without a grant: one may still be on its way, and would keep the host out.
    yield from _report(FenceReported(host=host, claim=claim, off=off, message=message))


def read_target(host: str) -> Work[Target | None]:
    targets: dict[str, Target] = yield ReadTargets((host,))
    return targets.get(host)


def obtain_claim(asked: ClaimAsked) -> Work[Target | None]:
    """The host as published with this claim, or None if the claim did not appear."""
    waited, glance = 0.0, _FIRST_GLANCE
    with suppress(Offline):
        yield Post(asked)
        while waited < CLAIM_PATIENCE:
            yield Pause(glance)
            waited, glance = waited + glance, min(glance * 1.5, _LONGEST_GLANCE)
            target = yield from read_target(asked.host)
            if target and asked.claim in target.claims:
                return target
            if target is None or target.attempt != asked.attempt:
                break
    return None


def _cut_power(host: str, target: Target, claim: str) -> Work[tuple[bool, str]]:
    problems: list[str] = []
    for level in _levels(target):
        if problems and not (yield from _still_claimed(host, claim)):
            problems.append("the claim was ended, so no further level was tried")
            break
        problem = yield from _switch_off(level, target.timeout, claim)
        if problem is None:
            return True, f"{listing(map(_name, level))} read back off"
        problems.append(problem)
    return False, "; ".join(problems) or "it has no fence device"


def _still_claimed(host: str, claim: str) -> Work[bool]:
    try:
        target = yield from read_target(host)
    except Offline:
        return True
    return target is not None and claim in target.claims


def _switch_off(level: Level, timeout: float, claim: str) -> Work[str | None]:
    """Every feed is cut before any is read back, so that all are off at one moment."""
    for device in level:
        reading: Reading = yield CallDevice(device, "off", timeout, claim)
        if reading.problem:
            return _failure(device, "off", reading)
    return (yield from read_back(level, timeout, claim))


def read_back(level: Level, timeout: float, claim: str) -> Work[str | None]:
    for device in level:
        reading: Reading = yield CallDevice(device, "status", timeout, claim)
        if reading.power != "off":
            return _failure(device, "status", reading)
    return None


def _report(note: FenceReported) -> Work[None]:
    while True:
        with suppress(Offline):
            yield Post(note)
            return
        yield Pause(_REPORT_RETRY)


def read_power(host: str, token: str) -> Work[None]:
    """Off only when every device of one level reads off."""
    target = yield from read_target(host)
    if target is None:
        return
    power: Literal["on", "off", "unknown"] = "unknown"
    for level in _levels(target):
        for device in level:
            reading: Reading = yield CallDevice(device, "status", target.timeout)
            if reading.power != "off":
                power = "on" if reading.power == "on" else power
                break
        else:
            power = "off"
            break
    yield Post(PowerRead(host=host, token=token, power=power))


def check_fence(host: str) -> Work[None]:
    """Ask for `status`, which unlike `monitor` also finds a plug that is not there."""
    target = yield from read_target(host)
    if target is None:
        return
    problems = []
    for device in (device for level in _levels(target) for device in level):
        reading: Reading = yield CallDevice(device, "status", target.timeout)
        if reading.problem:
            problems.append(_failure(device, "status", reading))
    yield Post(FenceChecked(host=host, problem="; ".join(problems) or None))


def power_on(host: str) -> Work[None]:
    """After a drill. The last level goes first, since a BMC is dead until its feeds are on."""
    target = yield from read_target(host)
    if target is None or not target.power_on:
        return
    for level in reversed(_levels(target)):
        for device in level:
            yield CallDevice(device, "on", target.timeout)


def _levels(target: Target) -> list[Level]:
    """The controller waits out a watchdog itself."""
    return [level.devices for level in target.fence if level.devices]


def _failure(device: Device, action: Action, reading: Reading) -> str:
    return f"{_name(device)} {action}: {reading.problem or 'it still reads on'}"


def _name(device: Device) -> str:
    return device.agent.rpartition("/")[2]
