"""Every key of a pool file. The reader, the writer and the JSON Schema all come from here."""

import ipaddress
import math
import re
from typing import Any, Literal

from reberth.events import spec
from reberth.events.drivers import Driver
from reberth.events.errors import BadInput
from reberth.events.support.units import parse_duration
from reberth.services.planner.rules import registry
from reberth.services.poolfile import values
from reberth.services.poolfile.problems import Findings, Place
from reberth.services.poolfile.shapes import Many, Named, Record, field_name, table, within
from reberth.services.poolfile.values import (
    COUNT,
    DURATION,
    DURATION_OR_ZERO,
    FLAG,
    LINE,
    NAME,
    RATIO,
    SIZE,
    TEXT,
    TIME,
    WORD,
    Kind,
    Scalar,
    Schema,
    choice,
    matching,
    whole,
)

LIMITS = {"hosts": 5_000, "resources": 100_000, "rules": 100_000, "leases": 10_000, "storage": 32}
MOST_OPTION_DEPTH = 8
WATCHDOG_DEVICE = "/dev/watchdog"

_NAMES = Many(NAME)
_AMOUNTS = Named(whole(most=10**12), most=64)
_LABELS = Named(LINE, most=256, key=matching(r"[A-Za-z0-9_.:/-]{1,128}", "a label's name"))
_PARAM = matching(r"[A-Za-z_][A-Za-z0-9_.-]{0,127}", "a name of letters, digits and _ . -")
_COMMAND = Many(WORD, 1024, 'write a list, such as ["sh", "-c", "..."]; no shell is implied')
_PATH = r"[^/\s]{1,128}(/[^/\s]{1,128}){0,31}"
_TENANT_PATH = matching(_PATH, 'a path such as "acme" or "acme/prod"')
_TENANT = Scalar(lambda value: _TENANT_PATH.parse(values.line(value).strip("/ ")), TEXT.schema())
_EXPIRY = Scalar(lambda value: parse_duration(value) or None, DURATION.schema(), DURATION.write)
_OCF_NAME = matching(r"\w[\w.-]*:\w[\w.-]*", 'provider:type, such as "heartbeat:Dummy"')


def _ocf_agent(value: Any) -> Any:
    return _OCF_NAME.parse(re.sub(r"^ocf::?(?=.+:)", "", values.line(value)))


def _watchdog(value: Any) -> str:
    if value is not True and not values.line(value).startswith("/"):
        raise values.expected(f'true or a path such as "{WATCHDOG_DEVICE}"', value)
    return WATCHDOG_DEVICE if value is True else str(value)


def _directory(value: Any) -> str | None:
    """TOML has no null, so the empty text stands for the default."""
    path = values.line(value)
    if path and (not path.startswith("/") or len(path) > 4096):
        raise values.expected('an absolute path such as "/srv/vms/state"', value)
    return path or None


def _bandwidth(value: Any) -> int:
    """Networks are sold in bits, and a size would take 10Gb for eight times that."""
    if isinstance(value, str):
        value = value.strip().removesuffix("/s")
        if re.search(r"[KMGT]b$|(?i:bits?|bps)$", value):
            raise values.expected('bytes a second, such as "500MiB/s"', value)
    return int(SIZE.parse(value))


def _address(value: Any) -> str:
    address = values.line(value)
    if not re.fullmatch(r"(?=.*[A-Za-z])\w[\w.-]{0,252}", address, re.ASCII):
        try:
            ipaddress.ip_address(address)
        except ValueError:
            raise values.expected("an IP address or a host name, with no port", value) from None
    return address


DEVICE = Record(
    spec.Device,
    agent=(
        matching(r"/.+|\w[\w.+-]*", "a program's name or absolute path"),
        "The fence agent: a name on PATH, or an absolute path.",
    ),
    params=(Named(LINE, 256, _PARAM), "Its options. Give secrets as env:NAME or file:/path."),
)


class _Level(Kind):
    """One device, `all` of several, or the host's own watchdog."""

    group = Record(None, all=(Many(DEVICE, 16), "Devices that must all read off."))
    watchdog = Record(
        None,
        watchdog=(
            Scalar(_watchdog, {"type": ["string", "boolean"]}),
            "The host resets itself through this device when it loses the controller.",
        ),
    )

    def read(self, value: Any, place: Place, found: Findings) -> spec.FenceLevel:
        keys = {field_name(key) for key in table(value)}
        if len(keys & {"agent", "all", "watchdog"}) > 1:
            raise BadInput("bad-fence", "a level has one of agent, all and watchdog; split it")
        if "watchdog" in keys:
            return spec.FenceLevel(**self.watchdog.fields(value, place, found))
        if "all" in keys:
            return spec.FenceLevel(self.group.fields(value, place, found).get("all", ()))
        return spec.FenceLevel((DEVICE.read(value, place, found),))

    def write(self, value: spec.FenceLevel) -> dict[str, Any]:
        devices = [DEVICE.write(device) for device in value.devices]
        written = devices[0] if len(devices) == 1 else {"all": devices} if devices else {}
        return written | ({} if value.watchdog is None else {"watchdog": value.watchdog})

    def schema(self) -> Schema:
        return {"anyOf": [DEVICE.schema(), self.group.schema(), self.watchdog.schema()]}


class _Rule(Record):
    """Keys beyond the common ones belong to the rule's type, which checks them later."""

    def read(self, value: Any, place: Place, found: Findings) -> spec.RuleSpec:
        common, options = {}, {}
        for written, member in table(value, 64).items():
            key = field_name(written)
            try:
                if key in self.kinds:
                    common[written] = member
                elif key in options:
                    raise BadInput("repeated-key", "given twice, in two spellings")
                elif member is not None:
                    options[values.name(key)] = _plain(member, MOST_OPTION_DEPTH)
            except BadInput as error:
                found.reject((*place, str(written)), error)
        rule = spec.RuleSpec(**self.fields(common, place, found), options=options)
        rule_type = registry.find(rule.type) if options else None
        for key in rule_type.host_keys if rule_type else ():
            if isinstance(options.get(key), str):
                options[key] = [options[key]]
        return rule

    def write(self, value: spec.RuleSpec) -> dict[str, Any]:
        common = super().write(value)
        return {"type": value.type, "resources": common["resources"]} | value.options | common

    def schema(self) -> Schema:
        return super().schema() | {"additionalProperties": True}


def _plain(value: Any, depth: int) -> Any:
    """A copy that JSON and TOML can both hold."""
    if depth < 0:
        raise BadInput("too-deep", f"nested more than {MOST_OPTION_DEPTH} deep")
    if isinstance(value, dict):
        return {values.text(key): _plain(member, depth - 1) for key, member in table(value).items()}
    if isinstance(value, list | tuple):
        return [_plain(member, depth - 1) for member in within(value, LIMITS["resources"])]
    if isinstance(value, int | float):
        if not abs(value) < 2**63 or not math.isfinite(value):
            raise values.expected("a number that fits in 64 bits", value)
        return value
    return values.text(value)


NOTIFIER = Record(
    spec.Notifier,
    webhook=(LINE, "A URL that alerts are posted to, or an env: or file: reference to one."),
    command=(_COMMAND, "A command that gets each alert on its standard input."),
)

SETTINGS = Record(
    spec.Settings,
    mode=(choice(spec.Mode), "observe logs what would be done and touches nothing."),
    tolerate=(whole(most=LIMITS["hosts"]), "Host failures to keep room for."),
    allow_overcommit=(FLAG, "Turns the guard of that room into an alert."),
    heartbeat=(DURATION, "Time between an agent's heartbeats."),
    host_timeout=(DURATION, "Silence allowed to a host that has power. At least two heartbeats."),
    boot_grace=(DURATION_OR_ZERO, "Silence allowed to a powered host after a cold start."),
    power_on=(FLAG, "Switch a host on again after fencing it."),
    protect_new=(FLAG, "Protect each domain that is found running on a host."),
    balance=(choice(spec.Balance), "Whether moves that end contention are shown, or made."),
    cpu_ratio=(RATIO, "vCPUs per host CPU."),
    make_room=(FLAG, "A recovery or drain may live-migrate others to make room."),
    parallel_starts=(whole(1, 10_000), "Starts at once, per host."),
    parallel_migrations=(whole(1, 1000), "Migrations at once, per host, counting both ends."),
    unsafe_migration=(FLAG, "Migrate even where libvirt calls the disks' cache mode unsafe."),
    migration_bandwidth=(
        Scalar(_bandwidth, SIZE.schema(), lambda mib: f"{SIZE.write(mib)}/s"),
        "The most that one migration sends in a second; 0 for no limit.",
    ),
    second_opinion=(choice(Literal["alert", "fence"]), "For a silent host whose libvirt answers."),
    agent_grace=(DURATION_OR_ZERO, "Silence allowed to an agent that said it was stopping."),
    fence_attempts=(whole(1, 100), "Rounds through a host's fence levels before an alert."),
    fence_timeout=(DURATION, "Limit on each call of a fence agent."),
    fence_check=(DURATION_OR_ZERO, "Time between checks of each fence device; 0 for none."),
    watchdog_lease=(DURATION, "How long a host with a watchdog runs on without the controller."),
    watchdog_timeout=(DURATION, "The timeout that agents set on their watchdogs. At least 5s."),
    lease_notice=(DURATION_OR_ZERO, "Notice given before a lease ends."),
    notify=(Many(NOTIFIER, 32), "Where alerts are sent."),
    guest_state=(
        Scalar(_directory, TEXT.schema(), lambda path: path or ""),
        'A shared directory for NVRAM and TPM copies. "": beside each guest\'s first file disk.',
    ),
)

HOST = Record(
    spec.HostSpec,
    memory=(SIZE, "Left out: what the agent reports, and offline no limit."),
    cpus=(whole(most=10**6), "Left out: what the agent reports, and offline no limit."),
    capacity=(_AMOUNTS, "Further dimensions, such as gpus. A host without one has none of it."),
    labels=(_LABELS, "Facts such as the rack, for rules and leases."),
    uri=(matching(r"[a-z][a-z0-9+]*://\S*", "a libvirt URI"), "Where other hosts migrate to."),
    migration_address=(
        Scalar(_address, TEXT.schema()),
        "Its address on the migration network, over which it receives guests' memory.",
    ),
    fence=(Many(_Level(), 16), "Levels, tried in order."),
    uplinks=(
        Many(matching(r"[^/\s]{1,15}", 'an interface such as "br0"'), 64),
        "Its guests' way to the network. Left out: the bridges that they use.",
    ),
)

STORAGE = Record(
    spec.StorageSpec,
    path=(
        matching(r"/[^\n\x00]{0,4095}", 'an absolute path such as "/srv/vms/.reberth"'),
        "A directory or a block device, at the same path on every host.",
    ),
    rbd=(
        matching(r"\w[^/@\s]{0,127}(/[^/@\s]{1,128}){1,2}", 'an image such as "vms/reberth"'),
        "An RBD image, in place of a path.",
    ),
    hosts=(_NAMES, "The hosts that can use it. Left out: all."),
    ceph_user=(
        matching(
            r"(?!client\.)[A-Za-z0-9_.@-]{1,128}",
            'a Ceph user without "client.", such as "libvirt"',
        ),
        "Whose keyring opens the RBD image. Left out: admin.",
    ),
    ceph_conf=(
        matching(r"/[^,;\s\x00]{1,4095}", 'an absolute path such as "/etc/ceph/ceph.conf"'),
        "Ceph's configuration file on each host. Left out: /etc/ceph/ceph.conf.",
    ),
)

OP = Record(
    spec.OpSpec,
    interval=(DURATION, "Time between monitors."),
    timeout=(DURATION, "After this the op has failed."),
    max_fail_ignore=(COUNT, "Failures that are only reported."),
    max_fail_restart=(COUNT, "Further failures that are met with a restart."),
    fail_escalation=(choice(spec.Escalation), "What the failure after those brings."),
)

RESOURCE = Record(
    spec.ResourceSpec,
    driver=(choice(Driver), "What runs it."),
    domain=(matching(r"[^/-][^/]{0,254}", "a domain name"), "Its libvirt name, if it differs."),
    command=(_COMMAND, "For the process driver: the program and its arguments."),
    agent=(Scalar(_ocf_agent, TEXT.schema()), "For the ocf driver: provider:type."),
    params=(Named(WORD, 256, _PARAM), "For the ocf driver: the agent's parameters."),
    health=(_COMMAND, "A command that each monitor also runs."),
    start_period=(DURATION_OR_ZERO, "How long health may take to pass after a start."),
    memory=(SIZE, "Left out: taken from the XML."),
    cpus=(whole(most=10**6), "Left out: taken from the XML."),
    needs=(_AMOUNTS, "What it takes of a host's further capacity."),
    ha=(choice(spec.Tier), "restart reserves room; best-effort uses what is left."),
    state=(choice(spec.Wanted), "Left out: the live state, and started at first."),
    host=(NAME, "Offline: where it runs now. At apply: where to start it first."),
    priority=(whole(-(10**9)), "Higher is placed and started first."),
    after=(_NAMES, "Started only once these are running."),
    failback=(FLAG, "Always move to the most preferred host that can take it."),
    tenant=(_TENANT, "Whose it is, as a path such as acme/prod."),
    reservation=(LINE, "A lease, or one host of it such as acme/1."),
    migrate=(choice(spec.Mobility), "How it moves. Left out: live for libvirt, else never."),
    on_guest_shutdown=(
        choice(Literal["stay-stopped", "restart"]),
        "What follows a clean shutdown from inside the guest.",
    ),
    failure_timeout=(_EXPIRY, "Failures expire after this. Left out or 0: never."),
    storage=(Many(NAME, 32), "The storage that it needs. Left out: as its disks show."),
    preemptible=(FLAG, "It may be stopped to recover a resource of a higher tier or priority."),
    guest_agent=(FLAG, "Restart it when qemu-ga falls silent and its disks are idle."),
    xml=(TEXT, "The domain's XML: a path relative to this file, or the XML itself."),
    ops=(Named(OP, 16, choice(spec.Op)), "Timeouts and the failure ladder, per op."),
)

RULE = _Rule(
    spec.RuleSpec,
    type=(
        Scalar(lambda value: values.name(value).lower(), NAME.schema()),
        "apart, together, location, or a plugin's type.",
    ),
    resources=(_NAMES, "The resources that it binds."),
    strict=(FLAG, "false makes it a wish, given up before anything is left stopped."),
    enabled=(FLAG, "false keeps the rule without effect."),
    comment=(TEXT, "Why the rule is there."),
)

LEASE = Record(
    spec.LeaseSpec,
    tenants=(Many(_TENANT), "acme covers acme/prod but not acme2."),
    hosts=(_NAMES, "The hosts, by name."),
    count=(whole(1, LIMITS["hosts"]), "How many hosts to choose, in place of names."),
    match=(_LABELS, "Labels that the chosen hosts must have."),
    confine=(FLAG, "The tenants run only on their leased hosts."),
    start=(TIME, "Left out: now."),
    end=(TIME, "Left out: until released."),
)

POOL = Record(
    None,
    pool=(SETTINGS, "Settings of the whole pool."),
    storage=(
        Named(STORAGE, LIMITS["storage"], stand_in=spec.StorageSpec),
        "Shared storage, where each host has a slot.",
    ),
    hosts=(Named(HOST, LIMITS["hosts"], stand_in=spec.HostSpec), "The machines."),
    resources=(
        Named(RESOURCE, LIMITS["resources"], stand_in=spec.ResourceSpec),
        "What runs on them.",
    ),
    rules=(Named(RULE, LIMITS["rules"]), "Where resources may run."),
    leases=(
        Named(LEASE, LIMITS["leases"], stand_in=lambda: spec.LeaseSpec(())),
        "Hosts dedicated to tenants.",
    ),
)
