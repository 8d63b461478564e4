"""Replace fence devices that a real `apply` would refuse with simulated ones that work."""

from msgspec.structs import replace

from reberth.events.devices import name_of
from reberth.events.spec import Device, PoolSpec
from reberth.services.poolfile import power


def refusable(pool: PoolSpec) -> list[Device]:
    return [each.device for found in power.unfit(pool.hosts).values() for each in found]


def equip(pool: PoolSpec, replaced: list[Device]) -> PoolSpec:
    """Give each host a device of its own for these, and for any that names no outlet."""

    def stand_in(host: str, device: Device) -> Device:
        if device not in replaced and (power.address(device) or not power.cuts_power(device.agent)):
            return device
        agent = device.agent if power.cuts_power(device.agent) else f"simulated_{name_of(device)}"
        return Device(agent, device.params | {"simulated_host": host})

    hosts = {
        name: replace(
            host,
            fence=tuple(
                replace(level, devices=tuple(stand_in(name, each) for each in level.devices))
                for level in host.fence
            ),
        )
        for name, host in pool.hosts.items()
    }
    return replace(pool, hosts=hosts)
