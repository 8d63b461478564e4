"""One primitive as a resource: its agent, its options and its failure ladder."""

import os
from pathlib import Path
from typing import Any

from reberth.events.errors import BadInput
from reberth.events.spec import Op, OpSpec, PoolSpec, ResourceSpec
from reberth.services.domains.description import describe
from reberth.services.importers.pacemaker.cib import Element
from reberth.services.importers.pacemaker.reading import Reading, truth
from reberth.services.poolfile import pacemaker_hints, validate
from reberth.services.poolfile.load import MOST_XML_MIB
from reberth.services.poolfile.source import read_text
from reberth.workers.secrets import is_reference

_OPS: dict[str, Op] = {
    "start": "start",
    "stop": "stop",
    "monitor": "monitor",
    "migrate_to": "migrate",
}
# Listed by tools from an agent's metadata; they change nothing here.
_IDLE_OPS = ("migrate_from", "reload", "reload-agent", "meta-data", "validate-all")
_IDLE_META = ("description", "ordered", "collocated")


def lineage(reading: Reading, primitive: Element) -> list[Element]:
    """The primitive, then the template that fills in what it leaves out."""
    if not primitive.get("template"):
        return [primitive]
    template = reading.cib.by_id.get(("template", primitive.get("template")))
    if template is None:
        raise reading.cib.wrong(primitive, f"the template of {primitive.id} is not defined")
    return [primitive, template]


def resource(
    reading: Reading,
    name: str,
    line: list[Element],
    parents: list[Element],
    meta: dict[str, str],
    folder: Path,
) -> ResourceSpec | None:
    primitive, definition = line[0], line[-1]
    standard, kind = reading.cib.need(definition, "class"), reading.cib.need(definition, "type")
    agent = f"{definition.get('provider')}:{kind}"
    if standard != "ocf" or agent == "pacemaker:remote":
        reading.warn(primitive.id, f"{standard}:{kind} has no equivalent and was left out")
        return None
    params = reading.options(line + parents, "instance_attributes")
    driven = _domain(reading, primitive, params, folder) if kind == "VirtualDomain" else None
    if driven is None:
        for key in [k for k, v in params.items() if validate.is_secret(k) or is_reference(v)]:
            params[key] = reading.reference(primitive.id, key)
        driven = {"driver": "ocf", "agent": agent, "params": params}
    elif driven["domain"] == name:
        driven["domain"] = None
    spec = ResourceSpec(**driven, **_policy(reading, name, line, meta))
    if problems := validate.problems(PoolSpec(resources={name: spec})):
        reading.warn(primitive.id, f"was left out: {problems[0]}")
        return None
    return spec


def _domain(
    reading: Reading, primitive: Element, params: dict[str, str], folder: Path
) -> dict[str, Any] | None:
    """The libvirt driver must hold the XML itself. Without it, the OCF agent still does the job."""
    config = Path(params.get("config", ""))
    try:
        if params.get("hypervisor", "qemu:///system") != "qemu:///system":
            raise BadInput("bad-import", "its hypervisor is not qemu:///system")
        path = next(filter(os.path.isfile, (folder / config.name, folder / config)), None)
        if path is None:
            raise BadInput("bad-import", f"{config} is not here; give its folder as --domains")
        xml = read_text(path, MOST_XML_MIB).lstrip()
        domain = describe(xml)
    except BadInput as error:
        reading.warn(primitive.id, f"stays an OCF resource: {error}")
        return None
    if transport := params.get("migration_transport"):
        reading.transports.add((transport, params.get("migration_network_suffix", "")))
    understood = ("config", "hypervisor", "migration_transport", "migration_network_suffix")
    reading.leave_out(
        primitive.id, (key for key in params if key not in understood and "utilization" not in key)
    )
    return {"xml": xml, "domain": domain.name, "memory": domain.memory, "cpus": domain.cpus}


def _policy(
    reading: Reading, name: str, line: list[Element], meta: dict[str, str]
) -> dict[str, Any]:
    primitive = line[0]
    reading.stickiness[name] = reading.number(primitive, meta, "resource-stickiness")
    managed = truth(meta.pop("is-managed", None), True)
    in_maintenance = truth(meta.pop("maintenance", None), False)
    stopped = meta.pop("target-role", "").lower() == "stopped"
    policy = {
        "state": "ignored" if in_maintenance or not managed else "stopped" if stopped else None,
        "priority": reading.number(primitive, meta, "priority"),
        "migrate": "live" if truth(meta.pop("allow-migrate", None), False) else "restart",
        "failure_timeout": reading.seconds(primitive, meta, "failure-timeout"),
        "ops": _ops(reading, line, reading.number(primitive, meta, "migration-threshold")),
    }
    if line[-1].get("type") == "VirtualDomain":  # Its monitor cannot tell a shutdown from a crash.
        policy["on_guest_shutdown"] = "restart"
    reading.leave_out(primitive.id, (key for key in meta if key not in _IDLE_META))
    return policy


def _ops(reading: Reading, line: list[Element], threshold: int) -> dict[Op, OpSpec]:
    declared = _declared(reading, line)
    ops = {}
    for op in _OPS.values():
        element, own = declared.get(op, (line[0], {}))
        options = reading.op_defaults | own
        interval = reading.seconds(element, options, "interval") if op == "monitor" else None
        ladder = _ladder(reading, element, op, options.get("on-fail", "").lower(), threshold)
        spec = OpSpec(interval, reading.seconds(element, options, "timeout"), **ladder)
        if spec != OpSpec():
            ops[op] = spec
    return ops


def _declared(reading: Reading, line: list[Element]) -> dict[Op, tuple[Element, dict[str, str]]]:
    found: dict[Op, tuple[Element, dict[str, str]]] = {}
    blocks = (block for parent in line for block in reading.cib.each(parent, "operations"))
    for element in (element for block in blocks for element in reading.cib.each(block, "op")):
        options = reading.options([element], "meta_attributes") | element.attributes
        op = _OPS.get(element.get("name"))
        if not truth(options.get("enabled"), True) or element.get("name") in _IDLE_OPS:
            continue
        probe = op == "monitor" and not reading.seconds(element, dict(options), "interval")
        if op is None or op in found or probe or options.get("role", "Started") != "Started":
            reading.warn(element.id, f"this operation of {line[0].id} was left out")
        else:
            found[op] = element, options
            reading.leave_out(element.id, reading.options([element], "instance_attributes"))
    return found


def _ladder(
    reading: Reading, element: Element, op: Op, on_fail: str, threshold: int
) -> dict[str, Any]:
    if op == "migrate":
        return {}
    if on_fail == "ignore":
        return {"max_fail_ignore": "infinity"}
    if on_fail in pacemaker_hints.ESCALATIONS:
        return {"max_fail_restart": 0, "fail_escalation": on_fail}
    if on_fail not in ("", "restart"):
        reading.leave_out(element.id, [f"on-fail={on_fail}"])
    restarts = pacemaker_hints.restarts(threshold)
    if op == "monitor" and restarts != "infinity":
        return {"max_fail_restart": restarts}
    if op == "start" and not truth(reading.properties.get("start-failure-is-fatal"), True):
        return {"max_fail_restart": restarts}
    return {}
