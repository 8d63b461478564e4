"""The operator's commands. A handler decides on one, and the dispatcher logs it and lets it act."""

from reberth.events import commands
from reberth.services.controller.commands import (
    arming,
    declarations,
    hosts,
    interventions,
    leases,
    protection,
    renaming,
    resources,
)
from reberth.services.controller.commands.dispatcher import Handler

HANDLERS: dict[type, Handler] = {
    commands.Apply: declarations.apply,
    commands.Remove: declarations.remove,
    commands.Protect: protection.protect,
    commands.AddRule: declarations.add_rule,
    commands.EnableRule: declarations.switch_rule,
    commands.DisableRule: declarations.switch_rule,
    commands.RemoveRule: declarations.remove_rule,
    commands.AddLease: leases.add,
    commands.ExtendLease: leases.extend,
    commands.ReleaseLease: leases.release,
    commands.Arm: arming.arm,
    commands.Disarm: arming.disarm,
    commands.Inspect: arming.inspect,
    commands.SetReach: arming.set_reach,
    commands.Start: resources.start,
    commands.Stop: resources.stop,
    commands.Restart: resources.restart,
    commands.Rename: renaming.rename,
    commands.Migrate: resources.migrate,
    commands.Rebalance: resources.rebalance,
    commands.Cordon: hosts.cordon,
    commands.Drain: hosts.begin_drain,
    commands.Undrain: hosts.undrain,
    commands.Cancel: hosts.cancel,
    commands.Cleanup: interventions.cleanup,
    commands.Fence: interventions.fence,
    commands.ConfirmOff: interventions.confirm_off,
    commands.ReleaseClaims: interventions.release_claims,
    commands.ReportFailure: interventions.report_failure,
    commands.ReportAlive: interventions.report_alive,
}
