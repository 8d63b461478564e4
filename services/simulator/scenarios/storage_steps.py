"""The scenario steps that bear on shared storage and on watchdogs."""

from reberth.services.simulator.scenarios.fault_steps import for_hosts
from reberth.services.simulator.scenarios.grammar import Grammar
from reberth.services.simulator.world import storage
from reberth.services.simulator.world.hosts import Host
from reberth.services.simulator.world.simulation import World

STORAGE_STEPS = Grammar()


@for_hosts("cut-storage", STORAGE_STEPS)
def cut_storage(world: World, host: Host) -> None:
    storage.cut(host)


@for_hosts("mend-storage", STORAGE_STEPS)
def mend_storage(world: World, host: Host) -> None:
    host.clones = None
    storage.mend(host)


@STORAGE_STEPS.form("clone-storage HOST...")
def clone_storage(world: World, hosts: list[str]) -> None:
    if machines := [world.site.hosts[name] for name in hosts if name in world.site.hosts]:
        storage.clone(*machines)


@for_hosts("use-fibre-channel", STORAGE_STEPS)
def use_fibre_channel(world: World, host: Host) -> None:
    host.can_cut_path = False


@for_hosts("use-iscsi", STORAGE_STEPS)
def use_iscsi(world: World, host: Host) -> None:
    host.can_drop_writes = False


@for_hosts("hang", STORAGE_STEPS)
def hang(world: World, host: Host) -> None:
    host.hung = host.powered
