"""Finds rule types, and is the only caller of their code."""

from functools import cache
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from reberth.events.spec import PoolSpec, RuleSpec
from reberth.events.support.text import printable, suggestion
from reberth.services.planner.rules import Primitive, Problem, RuleType, builtin

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

# Reading every installed package's metadata is slow, so it waits for a type that is not here.
_BUILT_IN = {"apart": builtin.apart, "location": builtin.location, "together": builtin.together}


class Unusable(Exception):
    """A rule that cannot be compiled, and why."""


@cache
def _entry_points() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group="reberth.rules")}


@cache
def _load(name: str) -> RuleType | str:
    """The type, or why there is none."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    if name not in _entry_points():
        hint = suggestion(name, types())
        return f"no plugin for the rule type {printable(name[:128])} is installed{hint}"
    try:
        found = _entry_points()[name].load()
    except Exception as error:  # Somebody else's import must not stop the controller.
        return f"the plugin for the rule type {name} does not load: {error!r}"
    return found if isinstance(found, RuleType) else f"the plugin for {name} is not a RuleType"


def find(name: str) -> RuleType | None:
    found = _load(name)
    return None if isinstance(found, str) else found


def types() -> list[str]:
    return sorted({*_BUILT_IN, *_entry_points()})


def option_keys(name: str) -> tuple[str, ...]:
    found = find(name)
    return found.options.__struct_encode_fields__ if found else ()


def missing(spec: PoolSpec) -> dict[str, str]:
    """The rules whose plugin is absent or broken, each with its type."""
    return {name: rule.type for name, rule in spec.rules.items() if not find(rule.type)}


def problems(rule: RuleSpec, spec: PoolSpec) -> list[Problem]:
    """What is wrong with a rule's type and options. Its resources are the reader's to check."""
    kind = _load(rule.type)
    if isinstance(kind, str):
        return [Problem("type", kind, "unknown-rule-type")]
    keys = option_keys(rule.type)
    if unknown := [key for key in rule.options if key not in keys]:
        lacks = f"a rule of type {rule.type} has no key"
        return [
            Problem(key, f"{lacks} {printable(key[:128])}{suggestion(key, keys)}", "unknown-key")
            for key in unknown
        ]
    try:
        options = msgspec.convert(rule.options, kind.options)
    except msgspec.ValidationError as error:
        return [_schema_problem(rule, kind) or Problem("", _in_toml_terms(error))]
    try:
        return list(kind.check(rule.resources, options, spec)) if kind.check else []
    except Exception as error:
        return [Problem("", f"the plugin for {rule.type} failed: {error!r}")]


def _schema_problem(rule: RuleSpec, kind: RuleType) -> Problem | None:
    """Try the options one at a time, to learn which of them the schema refuses."""
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind.options)}
    for key, value in rule.options.items():
        try:
            msgspec.convert(value, fields[key].type)
        except msgspec.ValidationError as error:
            return Problem(key, _in_toml_terms(error))
    missing = [key for key, field in fields.items() if field.required and key not in rule.options]
    return Problem("", f"needs the key {missing[0]}") if missing else None


def _in_toml_terms(error: msgspec.ValidationError) -> str:
    text, _, _ = str(error).partition(" - at `$")
    for theirs, ours in (("`", ""), ("object", "table"), ("array", "list"), (" | null", "")):
        text = text.replace(theirs, ours)
    return text[:1].lower() + text[1:].replace(" | ", " or ")


def primitives(rule: RuleSpec, spec: PoolSpec) -> list[Primitive] | None:
    """None when the rule has too few resources to mean anything."""
    kind = _load(rule.type)
    if isinstance(kind, str):
        raise Unusable(kind)
    resources = tuple(name for name in dict.fromkeys(rule.resources) if name in spec.resources)
    if len(resources) < kind.min_resources:
        return None
    try:
        found = list(kind.compile(resources, msgspec.convert(rule.options, kind.options), spec))
        unknown = [name for each in found for name in each.resources if name not in spec.resources]
    except Exception as error:
        raise Unusable(f"the plugin for {rule.type} failed: {error!r}") from error
    if unknown:
        raise Unusable(f"the plugin for {rule.type} names {unknown[0]}, which is no resource")
    return found


def without_resource(rule: RuleSpec, resource: str) -> RuleSpec:
    if resource not in rule.resources:
        return rule
    return replace(rule, resources=tuple(name for name in rule.resources if name != resource))


def without_host(rule: RuleSpec, host: str) -> RuleSpec:
    """A rule keeps its last host: it is then set aside, and comes back when the host does."""
    kind = find(rule.type)
    for key in kind.host_keys if kind else ():
        hosts = rule.options.get(key, ())
        if host in hosts and (rest := [name for name in hosts if name != host]):
            kept = {name: hosts[name] for name in rest} if isinstance(hosts, dict) else rest
            rule = replace(rule, options=rule.options | {key: kept})
    return rule
