"""Read a scenario file. Every step is checked before any is played."""

import difflib
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from reberth.events.commands import Apply, Command, Rename
from reberth.events.errors import BadInput
from reberth.events.spec import PoolSpec
from reberth.events.support.text import printable
from reberth.events.support.units import valid_name
from reberth.services.poolfile import load as poolfile
from reberth.services.poolfile.problems import InvalidPool
from reberth.services.simulator.scenarios.expectations import EXPECTATIONS
from reberth.services.simulator.scenarios.fault_steps import FAULT_STEPS
from reberth.services.simulator.scenarios.grammar import Form
from reberth.services.simulator.scenarios.guest_steps import GUEST_STEPS
from reberth.services.simulator.scenarios.health_steps import HEALTH_STEPS
from reberth.services.simulator.scenarios.load_steps import LOAD_STEPS
from reberth.services.simulator.scenarios.storage_steps import STORAGE_STEPS
from reberth.services.simulator.scenarios.traces import read_trace
from reberth.services.simulator.scenarios.virsh_steps import VIRSH_STEPS
from reberth.services.simulator.world.clock import EPOCH

MOST_STEPS = 10_000
LONGEST_STEP = 4096
LONGEST_WAIT = 10 * 366 * 86400
_MOST_PROBLEMS = 20
_FAULTS = (*FAULT_STEPS, *STORAGE_STEPS, *HEALTH_STEPS, *VIRSH_STEPS, *GUEST_STEPS, *LOAD_STEPS)


class Parser(Protocol):
    """The command line's own, so that there is no second grammar for operators' steps."""

    def __call__(self, argv: list[str], *, base: Path, now: float) -> Command | None: ...


class Commands(NamedTuple):
    parse: Parser
    names: tuple[str, ...]


@dataclass
class Step:
    text: str
    waits: bool
    kind: Literal["fault", "expectation", "command"]
    form: Form | None = None
    arguments: dict[str, object] = field(default_factory=dict)
    command_at: Callable[[float], Command | None] = lambda now: None


class Script(NamedTuple):
    pool: PoolSpec
    steps: list[Step]


def load(path: Path, commands: Commands, warn: poolfile.Warn | None = None) -> Script:
    document = poolfile.read_document(path)
    if not document:
        raise BadInput("bad-steps", f"{printable(str(path))} is empty: it has no pool and no steps")
    lines = document.pop("steps", None)
    if lines is None:
        advice = "put `steps = [...]` at the top, before the first [table]"
        if _has_steps(document):
            raise BadInput(
                "bad-steps", f"{printable(str(path))} has its steps in a table; {advice}"
            )
        lines = []
    try:
        pool = poolfile.parse(document, path.parent, EPOCH, warn)
    except InvalidPool as error:
        raise InvalidPool(error.problems, str(path)) from None
    return Script(pool, read_steps(lines, pool, commands, path.parent))


def _has_steps(table: dict[str, object], depth: int = 4) -> bool:
    inner = (value for value in table.values() if isinstance(value, dict) and depth)
    return isinstance(table.get("steps"), list) or any(_has_steps(t, depth - 1) for t in inner)


def read_steps(lines: object, pool: PoolSpec, commands: Commands, base: Path) -> list[Step]:
    if not isinstance(lines, list) or len(lines) > MOST_STEPS:
        raise BadInput("bad-steps", f"steps must be a list of at most {MOST_STEPS:,} strings")
    names = {"host": set(pool.hosts), "resource": set(pool.resources)}
    steps, problems = [], list[BadInput]()
    for number, line in enumerate(lines, start=1):
        try:
            steps.append(_read_step(line, names, commands, base))
        except BadInput as error:
            place = f"step {number} ({printable(str(line)[:80])})"
            problems.append(BadInput(error.code, f"{place}: {error.message}"))
            if len(problems) == _MOST_PROBLEMS:
                break
    if problems:
        raise BadInput(problems[0].code, "\n".join(problem.message for problem in problems))
    return steps


def _read_step(line: object, names: dict[str, set[str]], commands: Commands, base: Path) -> Step:
    if not isinstance(line, str) or len(line) > LONGEST_STEP:
        raise BadInput("bad-step", f"a step is a string of at most {LONGEST_STEP:,} characters")
    bare = line.strip().removesuffix("&")
    waits = bare == line.strip()
    try:
        words = shlex.split(bare)
    except ValueError as error:
        raise BadInput("bad-step", str(error).lower()) from None
    words = words[1:] if words[:1] == ["reberth"] else words
    if not words:
        raise BadInput("bad-step", "it is empty")
    verb = words[0].lower()
    if forms := [form for form in (*_FAULTS, *EXPECTATIONS) if form.verb == verb]:
        form, arguments = _match(" ".join(words), forms, names)
        if domain := arguments.get("domain"):
            names["resource"].add(valid_name(str(domain), "domain"))
        if trace := arguments.get("file"):
            arguments["file"] = read_trace(base / str(trace), names["resource"])
        return Step(line, waits, "expectation" if verb == "expect" else "fault", form, arguments)

    def command_at(now: float) -> Command | None:
        return commands.parse([verb, *words[1:]], base=base, now=now)

    try:
        command = command_at(EPOCH)
    except BadInput as error:
        if error.code != "unknown-command" or verb in commands.names:
            raise
        raise _unknown_verb(verb, commands) from None
    if isinstance(command, Apply):
        names["host"].update(command.pool.hosts)
        names["resource"].update(command.pool.resources)
    if isinstance(command, Rename):
        names["resource"].add(command.to)
    return Step(line, waits, "command", command_at=command_at)


def _match(
    line: str, forms: list[Form], names: dict[str, set[str]]
) -> tuple[Form, dict[str, object]]:
    """`expect x unknown` has two forms; the name says which is meant."""
    wrong_name = None
    for form in forms:
        try:
            arguments = form.read(line, names)
        except BadInput as error:
            wrong_name = wrong_name or error
            continue
        if arguments is not None:
            if isinstance(wait := arguments.get("duration"), float) and wait > LONGEST_WAIT:
                raise BadInput("bad-step", "no step may take longer than ten years")
            return form, arguments
    raise wrong_name or BadInput("unknown-step", f"did you mean `{_nearest(line, forms, names)}`?")


def _nearest(line: str, forms: list[Form], names: dict[str, set[str]]) -> str:
    kinds = {name: kind.upper() for kind, known in names.items() for name in known}
    shape = " ".join(kinds.get(word, word) for word in line.split())
    usages = [form.usage for form in forms]
    if forms[0].verb == "expect":
        usages += [
            "expect RESOURCE running on HOST",
            "expect RESOURCE stopped",
            "expect HOST fenced",
        ]
    return difflib.get_close_matches(shape[:200], usages, n=1, cutoff=0)[0]


def _unknown_verb(verb: str, commands: Commands) -> BadInput:
    usages = {name: name for name in commands.names}
    usages |= {form.verb: form.usage for form in _FAULTS}
    usages["expect"] = "expect"
    [nearest] = difflib.get_close_matches(verb[:200], list(usages), n=1, cutoff=0)
    return BadInput("unknown-step", f"there is no such step; did you mean `{usages[nearest]}`?")
