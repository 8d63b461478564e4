"""The jobs that only read fence devices."""

from collections.abc import Iterable, Sequence

from reberth.events.devices import Power, key_of, name_of
from reberth.events.jobs import FenceChecked, HostPower, Job, PowerRead
from reberth.events.spec import Device
from reberth.events.views import Target
from reberth.workers.jobs.requests import (
    Action,
    CallDevice,
    DomainList,
    ListDomains,
    Post,
    Reading,
    ReadTargets,
    TellDoctor,
    Tryout,
    Work,
)

LIBVIRT_DEADLINE = 2.0
VETO_DEADLINE = 5.0  # Once a level reads off, a dead device elsewhere must not hold up recovery.

_FOR_DOCTOR = "doctor/"  # Begins the token of a check that `doctor` asked for.

Level = tuple[Device, ...]


def read_target(host: str) -> Work[Target | None]:
    targets: dict[str, Target] = yield ReadTargets((host,))
    return targets.get(host)


def read_power(host: str, token: str) -> Work[None]:
    target = yield from read_target(host)
    if target is None:
        return
    levels: list[Power] = []
    off = []
    for level in levels_of(target):
        timeout = min(target.timeout, VETO_DEADLINE) if "off" in levels else target.timeout
        power: Power = "off"
        for device in level:
            reading: Reading = yield CallDevice(device, "status", timeout)
            if reading.power == "on":
                power = "on"
                break
            if reading.power == "off":
                off.append(key_of(device))
            if reading.power != "off" or key_of(device) not in target.trusted:
                power = "unknown"
        levels.append(power)
        if power == "on":
            break
    yield Post(PowerRead(host=host, token=token, power=power_of(levels), off=tuple(off)))


def power_of(levels: Sequence[Power]) -> HostPower:
    """Off only when one level reads off and none reads on."""
    if "on" in levels:
        return "disputed" if "off" in levels[: levels.index("on")] else "on"
    return "off" if "off" in levels else "unknown"


def reading_on(levels: Iterable[Level], timeout: float, claim: str) -> Work[Device | None]:
    for device in (device for level in levels for device in level):
        reading: Reading = yield CallDevice(device, "status", min(timeout, VETO_DEADLINE), claim)
        if reading.power == "on":
            return device
    return None


def check_fence(host: str, token: str = "") -> Work[None]:
    """Ask for `status`, which unlike `monitor` is about the host's own plug."""
    target = yield from read_target(host)
    if target is None:
        return
    if token.startswith(_FOR_DOCTOR):
        yield TellDoctor(token.removeprefix(_FOR_DOCTOR), host, (yield from _try_out(target)))
        return
    problems = []
    keys: dict[Power, tuple[str, ...]] = {"on": (), "off": (), "unknown": ()}
    for device in (device for level in levels_of(target) for device in level):
        reading: Reading = yield CallDevice(device, "status", target.timeout)
        keys[reading.power] += (key_of(device),)
        if reading.problem:
            problems.append(failure(device, "status", reading))
    found = DomainList(None)
    if keys["off"] and target.uri:
        found = yield ListDomains(target.uri, LIBVIRT_DEADLINE)
    yield Post(
        FenceChecked(
            host=host,
            problem="; ".join(problems) or None,
            token=token,
            on=keys["on"],
            off=keys["off"],
            hypervisor_answers=found.domains is not None,
        )
    )


def tryout_job(host: str, id: str) -> Job:
    return Job("check-fence", f"{host}/{_FOR_DOCTOR}{id}")


def _try_out(target: Target) -> Work[Tryout]:
    devices = {}
    for device in (device for level in levels_of(target) for device in level):
        devices[key_of(device)] = yield CallDevice(device, "status", target.timeout)
    hypervisor = (yield ListDomains(target.uri, LIBVIRT_DEADLINE)) if target.uri else None
    return Tryout(devices, hypervisor)


def levels_of(target: Target) -> list[Level]:
    """The controller waits out a watchdog itself."""
    return [level.devices for level in target.fence if level.devices]


def failure(device: Device, action: Action, reading: Reading) -> str:
    return f"{name_of(device)} {action}: {reading.problem or 'it still reads on'}"
