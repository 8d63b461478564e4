"""The jobs that switch fence devices. Each does so only under a claim."""

from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from reberth.events.devices import key_of, name_of
from reberth.events.jobs import ClaimAsked, FenceReported
from reberth.events.support.text import listing
from reberth.events.views import Target
from reberth.workers.jobs.readings import Level, failure, levels_of, read_target, reading_on
from reberth.workers.jobs.requests import (
    BeginClaim,
    CallDevice,
    Offline,
    Pause,
    Post,
    Reading,
    Work,
)

CLAIM_PATIENCE = 30.0
_FIRST_GLANCE, _LONGEST_GLANCE = 0.005, 0.25
_REPORT_RETRY = 0.5


class _Before(NamedTuple):
    """A level as it read before it was switched."""

    read_on: tuple[str, ...] = ()
    problem: str | None = None  # Why switching it would prove nothing.
    mute: bool = False


class _Cut(NamedTuple):
    message: str
    devices: tuple[str, ...] = ()  # The level that read back off, if one did.
    read_on: tuple[str, ...] = ()


def fence(host: str) -> Work[None]:
    """Claim the attempt, switch the host off, read that back, and end the claim with the result."""
    target = yield from read_target(host)
    if target is None or target.attempt is None:
        return
    claim, claimant = yield BeginClaim()
    asked = ClaimAsked(host=host, claim=claim, attempt=target.attempt, claimant=claimant)
    cut = _Cut("the claim was not granted in time, so no device was called")
    if granted := (yield from obtain_claim(asked)):
        cut = yield from _cut_power(host, granted, claim)
    # Also without a grant: one may still be on its way, and would keep the host out.
    yield from _report(
        FenceReported(host=host, claim=claim, off=bool(cut.devices), **cut._asdict())
    )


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
            if target is None or not _is_wanted(target, asked):
                break
    return None


def _is_wanted(target: Target, asked: ClaimAsked) -> bool:
    return target.power_on if asked.power_on else target.attempt == asked.attempt


def _cut_power(host: str, target: Target, claim: str) -> Work[_Cut]:
    problems: list[str] = []
    mute: list[Level] = []
    levels = levels_of(target)
    for number, level in enumerate(chain(levels, mute)):
        if problems and not (yield from _still_claimed(host, claim)):
            problems.append("the claim was ended, so no further level was tried")
            break
        keys = tuple(map(key_of, level))
        trusted, before = set(keys) <= set(target.trusted), _Before()
        if number < len(levels) and (len(levels) > 1 or target.running or not trusted):
            others = [other for other in levels if other != level and other not in mute]
            before = yield from _read_first(level, others, target, claim)
        if before.mute and trusted:  # It may still obey, so it is switched once the rest failed.
            mute.append(level)
        problem = before.problem or (yield from _switch_off(level, target.timeout, claim))
        if problem is None:
            return _Cut(f"{listing(map(name_of, level))} read back off", keys, before.read_on)
        problems.append(problem)
    return _Cut("; ".join(problems) or "it has no fence device that can be used")


def _read_first(level: Level, others: list[Level], target: Target, claim: str) -> Work[_Before]:
    """Many agents say "off" when they are unsure, and then take `off` as already done."""
    read_on = []
    for device in level:
        reading: Reading = yield CallDevice(device, "status", target.timeout, claim)
        if reading.problem:
            return _Before(problem=failure(device, "status", reading), mute=True)
        if reading.power == "on":
            read_on.append(key_of(device))
        elif key_of(device) not in target.trusted:
            return _Before(problem=f"{name_of(device)} reads off, and is not trusted")
    if read_on:
        return _Before(tuple(read_on))
    already = f"{listing(map(name_of, level))} already read off"
    if target.running:
        return _Before(problem=f"{already}, but the host was running")
    if rival := (yield from reading_on(others, target.timeout, claim)):
        return _Before(problem=f"{already}, but {name_of(rival)} reads on")
    return _Before()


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
            return failure(device, "off", reading)
    return (yield from read_back(level, timeout, claim))


def read_back(level: Level, timeout: float, claim: str) -> Work[str | None]:
    for device in level:
        reading: Reading = yield CallDevice(device, "status", timeout, claim)
        if reading.power != "off":
            return failure(device, "status", reading)
    return None


def _report(note: FenceReported) -> Work[None]:
    while True:
        with suppress(Offline):
            yield Post(note)
            return
        yield Pause(_REPORT_RETRY)


def power_on(host: str) -> Work[None]:
    target = yield from read_target(host)
    if target is None or not target.power_on:
        return
    claim, claimant = yield BeginClaim()
    asked = ClaimAsked(host=host, claim=claim, attempt=0, claimant=claimant, power_on=True)
    problem: str | None = "the claim was not granted in time, so no device was called"
    if granted := (yield from obtain_claim(asked)):
        problem = yield from _switch_on(granted, claim)
    message = problem or "it was switched on"
    yield from _report(
        FenceReported(host=host, claim=claim, off=False, message=message, on=not problem)
    )


def _switch_on(target: Target, claim: str) -> Work[str | None]:
    """The last level goes first, since a BMC is dead until its feeds are on."""
    problems = []
    for level in reversed(levels_of(target)):
        for device in level:
            reading: Reading = yield CallDevice(device, "on", target.timeout, claim)
            if reading.problem:
                problems.append(failure(device, "on", reading))
    return "; ".join(problems) or None
