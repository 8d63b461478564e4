"""The operator's commands. A handler rules on one, and the desk logs it and lets it act."""

from reberth.events import commands
from reberth.services.controller.commands import declaring, hosts, leases, modes, resources
from reberth.services.controller.desk import Handler

HANDLERS: dict[type, Handler] = {
    commands.Apply: declaring.apply,
    commands.Remove: declaring.remove,
    commands.AddRule: declaring.add_rule,
    commands.EnableRule: declaring.switch_rule,
    commands.DisableRule: declaring.switch_rule,
    commands.RemoveRule: declaring.remove_rule,
    commands.AddLease: leases.add,
    commands.ExtendLease: leases.extend,
    commands.ReleaseLease: leases.release,
    commands.Arm: modes.arm,
    commands.Disarm: modes.disarm,
    commands.Inspect: modes.inspect,
    commands.SetReach: modes.set_reach,
    commands.Start: resources.start,
    commands.Stop: resources.stop,
    commands.Restart: resources.restart,
    commands.Migrate: resources.migrate,
    commands.Rebalance: resources.rebalance,
    commands.Cordon: hosts.cordon,
    commands.Drain: hosts.drain,
    commands.Undrain: hosts.undrain,
    commands.Cancel: hosts.cancel,
}
