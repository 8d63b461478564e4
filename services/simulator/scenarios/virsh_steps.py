"""The steps in which somebody changes a guest through libvirt. Its resource needs `xml`."""

import re
from collections.abc import Iterator

from reberth.events.definitions import GuestSnapshot
from reberth.events.reports import MigrationFault
from reberth.services.domains import disks
from reberth.services.domains.description import parse
from reberth.services.domains.identity import uuid_in
from reberth.services.projector.definitions import current_spec
from reberth.services.simulator.scenarios.grammar import Grammar
from reberth.services.simulator.world.definitions import Domain, identified
from reberth.services.simulator.world.hosts import Host
from reberth.services.simulator.world.simulation import World

VIRSH_STEPS = Grammar()
step = VIRSH_STEPS.form

_DISK = "<disk type='file' device='disk'><source file='{}'/><target dev='{}'/></disk>"


def _domain_of(world: World, resource: str) -> Iterator[tuple[Host, Domain]]:
    """Where it runs, or else where it last ran. Its agent hears of what is done to it."""
    site, state = world.site, world.recorder.state
    if resource not in state.resources:
        return
    uuid = uuid_in(identified(current_spec(state, resource)))
    host = next(iter(site.running(resource)), None) or site.last_ran_on.get(uuid)
    if (
        host
        and host.powered
        and host.libvirt_up
        and not host.jobs.get(resource)
        and uuid in host.domains
    ):
        yield host, host.domains[uuid]
        if host.agent:
            world.agents[host.name].look("libvirt")


@step("snapshot RESOURCE")
def snapshot(world: World, resource: str) -> None:
    """An external one: from now on it writes to an overlay."""
    for host, domain in _domain_of(world, resource):
        if base := disks.first(parse(domain.live or domain.persistent)):
            name = f"s{len(world.site.overlays) + 1}"
            overlay = world.site.overlays[base] = f"{base.rpartition('.')[0] or base}.{name}"
            quoted = re.compile(f"""(?<=['"]){re.escape(base)}(?=['"])""")
            domain.persistent, domain.live = (
                quoted.sub(overlay, xml) for xml in (domain.persistent, domain.live)
            )
            domain.snapshots += (
                GuestSnapshot(name, f"<domainsnapshot><name>{name}</name></domainsnapshot>"),
            )
            world.recorder.saw(f"{resource} gets the overlay {overlay} on {host.name}")


@step("edit RESOURCE title TEXT")
def edit(world: World, resource: str, text: str) -> None:
    for host, domain in _domain_of(world, resource):
        if domain.persistent:
            title = re.sub(r"[<>&]", " ", text)
            untitled = re.sub(r"<title>[^<]*</title>", "", domain.persistent)
            domain.persistent = untitled.replace("</domain>", f"<title>{title}</title></domain>")
            world.recorder.saw(f"{resource} is edited on {host.name}")
            world.site.on_edit(host, resource, title)


@step("attach-disk RESOURCE NAME")
def attach_disk(world: World, resource: str, name: str) -> None:
    """As `virsh attach-disk --live` does. The name is its target's."""
    for host, domain in _domain_of(world, resource):
        if domain.live and name.isalnum() and name not in disks.layout(parse(domain.live)):
            disk = _DISK.format(f"/shared/{resource}-{name}.img", name)
            domain.live = domain.live.replace("</devices>", f"{disk}</devices>")
            world.recorder.saw(f"{resource} gets the disk {name} on {host.name}")


@step("rename-domain RESOURCE NAME")
def rename_domain(world: World, resource: str, name: str) -> None:
    """libvirt renames only what is shut off."""
    for host, domain in _domain_of(world, resource):
        if not domain.live and name.isalnum():
            domain.persistent = re.sub(r"<name>[^<]*", f"<name>{name}", domain.persistent, count=1)
            world.recorder.saw(f"the domain of {resource} is renamed {name} on {host.name}")


@step("autostart RESOURCE")
def autostart(world: World, resource: str) -> None:
    for _, domain in _domain_of(world, resource):
        domain.autostart = True


@step("begin-backup RESOURCE")
def begin_backup(world: World, resource: str) -> None:
    _hold_back(world, resource, ("a backup is under way", "busy"))


@step("block-migration RESOURCE")
def block_migration(world: World, resource: str) -> None:
    _hold_back(world, resource, ("it has a device that cannot migrate", "source"))


@step("end-backup RESOURCE")
def end_backup(world: World, resource: str) -> None:
    _hold_back(world, resource, None)


def _hold_back(world: World, resource: str, refusal: tuple[str, MigrationFault] | None) -> None:
    for host in world.site.running(resource):
        host.guests[resource].refusal = refusal


@step("fill-datastore RESOURCE")
def fill_datastore(world: World, resource: str) -> None:
    _pause(world, resource, True)


@step("free-datastore RESOURCE")
def free_datastore(world: World, resource: str) -> None:
    _pause(world, resource, False)


def _pause(world: World, resource: str, paused: bool) -> None:
    for host in world.site.hosts.values():
        if (guest := host.guests.get(resource)) and not guest.incoming:
            guest.paused = paused
            host.tell_agent(guest)


@step("open-gate HOST")
def open_gate(world: World, host: str) -> None:
    if host in world.site.hosts:
        world.site.hosts[host].gate_open = True


@step("close-gate HOST")
def close_gate(world: World, host: str) -> None:
    if host in world.site.hosts:
        world.site.hosts[host].gate_open = False
