"""Every command, and where it lives. A module is imported only when its command is used."""

from typing import NamedTuple

from typer.core import TyperCommand


class Entry(NamedTuple):
    target: str  # `module:attribute`, a function or a Typer group.
    summary: str


SECTIONS: dict[str, dict[str, Entry]] = {
    "Getting started": {
        "demo": Entry("onboarding:demo", "Watch a local pool lose a host and recover"),
        "adopt": Entry("onboarding:adopt", "Write a pool file from what the agents see"),
        "import": Entry("imports:importing", "Translate a Proxmox or Pacemaker setup"),
        "apply": Entry("pool:apply", "Make the pool match a pool file"),
        "doctor": Entry("onboarding:doctor", "Find what would defeat a failover"),
        "arm": Entry("pool:arm", "Let the pool fence and recover"),
        "disarm": Entry("pool:disarm", "Only log what would be done"),
    },
    "Members": {
        "init": Entry("members:init", "Make a pool, with this host as its first member"),
        "invite": Entry("members:invite", "Print a token for one more member"),
        "join": Entry("members:join", "Make this machine a member"),
        "members": Entry("members:members", "Show the members and what each runs"),
        "secret": Entry("members:secret", "Manage the secrets that fence devices name"),
        "leave": Entry("members:leave", "Take a member out, and revoke its credentials"),
        "rebuild": Entry("members:rebuild", "Bring the pool back after its Redis is lost"),
    },
    "Looking": {
        "status": Entry("status:status", "Show hosts, resources, plans and alerts"),
        "why": Entry("why:why", "Explain the state of a resource or host"),
        "export": Entry("pool:export", "Print the live pool as a pool file"),
        "log": Entry("log:log", "Read, follow, export or archive the log"),
        "replay": Entry("audit:replay", "Show the pool at any past moment"),
        "verify": Entry("audit:verify", "Check the log's hash chain and safety"),
    },
    "Asking what if": {
        "check": Entry("questions:check", "Find rules that contradict each other"),
        "plan": Entry("questions:plan", "Show what a failure or a drain would do"),
        "tolerance": Entry("questions:tolerance", "Count the host failures the pool survives"),
        "simulate": Entry("simulate:simulate", "Play a scenario on virtual time"),
    },
    "Resources": {
        "protect": Entry("resources:protect", "Take a domain into the pool, as it runs"),
        "start": Entry("resources:start", "Start resources and keep them running"),
        "stop": Entry("resources:stop", "Stop resources and keep them stopped"),
        "restart": Entry("resources:restart", "Stop resources and start them again"),
        "migrate": Entry("resources:migrate", "Move a resource to another host"),
        "console": Entry("console:console", "Open a guest's console, wherever it runs"),
        "rename": Entry("resources:rename", "Give a resource another name"),
        "cleanup": Entry("resources:cleanup", "Forget failures and probe again"),
        "remove": Entry("pool:remove", "Stop managing resources or hosts"),
        "rule": Entry("rules:rule", "List and change placement rules"),
        "lease": Entry("leases:lease", "List and change dedicated hosts"),
    },
    "Hosts": {
        "cordon": Entry("hosts:cordon", "Close a host to new work"),
        "drain": Entry("hosts:drain", "Empty hosts for maintenance"),
        "undrain": Entry("hosts:undrain", "Reopen a host and bring its resources home"),
        "roll": Entry("roll:roll", "Drain and service each host in turn"),
        "shutdown": Entry("site:shutdown", "Stop everything, so the hosts can power off"),
        "startup": Entry("site:startup", "Start everything again after a shutdown"),
        "rebalance": Entry("hosts:rebalance", "Restore the reserve and end contention"),
        "cancel": Entry("hosts:cancel", "Withdraw the rest of a plan"),
        "fence": Entry("hosts:fence", "Power a host off, or test its fence device"),
        "confirm-off": Entry("hosts:confirm_off", "Vouch that a host is powered off"),
        "release-claims": Entry("hosts:release_claims", "Vouch that no fence job is still running"),
    },
    "Daemons": {
        "node": Entry("members:node", "Run all that this member needs"),
        "up": Entry("daemons:up", "Run Redis, controller, workers and API"),
        "controller": Entry("daemons:controller", "Run a controller, or a standby"),
        "worker": Entry("daemons:worker", "Run workers for every queue"),
        "agent": Entry("daemons:agent", "Run this host's agent"),
        "serve": Entry("serve:serve", "Serve the HTTP API, console and metrics"),
    },
    "Administration": {
        "post": Entry("admin:post", "Post events and commands as JSON Lines"),
        "token": Entry("serve:token", "Manage tokens for the HTTP API"),
        "acl": Entry("admin:acl", "Print least-privilege Redis users"),
        "restore": Entry("audit:restore", "Load an exported log into an empty server"),
        "schema": Entry("admin:schema", "Print the pool file's JSON Schema"),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}
DAEMONS = tuple(SECTIONS["Daemons"])

# The class to parse a function with, where it is not Typer's own. `@pool_command` fills this in.
COMMAND_CLASSES: dict[object, type[TyperCommand]] = {}
