"""The steps and expectations about unprotected domains and broken wishes."""

from collections.abc import Sequence

from reberth.events.spec import ResourceSpec
from reberth.events.support.text import listing
from reberth.services.domains.identity import uuid_in
from reberth.services.simulator.scenarios.expectations import Scene
from reberth.services.simulator.scenarios.grammar import Grammar
from reberth.services.simulator.world.definitions import Domain, identified, spelt_out
from reberth.services.simulator.world.hosts import Guest
from reberth.services.simulator.world.simulation import World

GUEST_STEPS = Grammar()
step = expect = GUEST_STEPS.form

_XML = """<domain type='kvm'>
  <name>{name}</name>
  <memory unit='MiB'>{mib}</memory>
  <devices>
    <disk type='file' device='disk'><source file='/shared/{name}.img'/><target dev='vda'/></disk>
  </devices>
</domain>
"""


@step("virt-install DOMAIN on HOST [with N MiB]")
def virt_install(world: World, domain: str, host: str, n: int = 1024) -> None:
    if guest := define(world, domain, host, n):
        machine = world.site.hosts[host]
        machine.domains[guest.uuid].live = machine.domains[guest.uuid].persistent
        machine.admit(guest)
        machine.tell_agent(guest)


@step("define DOMAIN on HOST [with N MiB]")
def define(world: World, domain: str, host: str, n: int = 1024) -> Guest | None:
    """Its disk is /shared/DOMAIN.img. A host that has the domain already keeps it."""
    machine = world.site.hosts.get(host)
    xml = spelt_out(identified(ResourceSpec(xml=_XML.format(name=domain, mib=n))))
    if not (machine and machine.powered) or uuid_in(xml) in machine.domains:
        return None
    machine.domains[uuid_in(xml)] = Domain(xml)
    world.recorder.saw(f"{domain} is defined on {host}")
    if machine.agent:
        world.agents[host].look("libvirt")
    spec, stray = ResourceSpec(xml=xml, memory=n, cpus=1), bool(world.site.running(domain))
    return Guest(domain, spec, by_hand=True, stray=stray, uuid=uuid_in(xml))


@step("hide PATH from HOST...")
def hide(world: World, path: str, hosts: list[str]) -> None:
    """Only inspections and slots notice."""
    for host in filter(None, map(world.site.hosts.get, hosts)):
        host.hidden.add(path)


@step("show PATH to HOST...")
def show(world: World, path: str, hosts: list[str]) -> None:
    for host in filter(None, map(world.site.hosts.get, hosts)):
        host.hidden.discard(path)


@expect("expect DOMAIN unprotected on HOST...")
def unprotected(scene: Scene, domain: str, hosts: list[str]) -> str | None:
    found = [each.host for each in scene.status.unprotected if each.domain == domain]
    return None if found == sorted(hosts) else f"status lists it on {listing(found) or 'no host'}"


@expect("expect nothing unprotected")
def nothing_unprotected(scene: Scene) -> str | None:
    found = listing(f"{each.domain} on {each.host}" for each in scene.status.unprotected)
    return f"status lists {found}" if found else None


@expect("expect broken wishes WORD...")
@expect("expect no broken wishes")
def broken_wishes(scene: Scene, words: Sequence[str] = ()) -> str | None:
    found = scene.status.broken_wishes
    return None if list(found) == sorted(words) else f"status lists {listing(found) or 'none'}"
