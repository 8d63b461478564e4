"""Harmless questions about a silent host: is its power on, and does its hypervisor answer?"""

import zlib

from reberth.events.jobs import ASK_HYPERVISOR, HypervisorAsked, Job, JobKind, PowerRead
from reberth.services.controller.context import Context
from reberth.services.controller.fencing import device_checks
from reberth.services.projector import devices

SOON = 2.0
LATER = 10.0


def read_power(ctx: Context, name: str) -> None:
    if not ctx.liveness.by_host[name].reads_off and devices.usable_levels(ctx.state, name):
        _ask(ctx, "read-power", name, SOON if ctx.state.hosts[name].state == "up" else LATER)


def ask_hypervisor(ctx: Context, name: str) -> None:
    if ctx.state.spec.hosts[name].uri:
        refuted = ctx.liveness.by_host[name].hypervisor_answers is False
        _ask(ctx, ASK_HYPERVISOR, name, LATER if refuted else SOON)


def _ask(ctx: Context, kind: JobKind, name: str, interval: float) -> None:
    token = _token(ctx, name)
    if ctx.leader.probes.asked.every((name, kind), interval, token, background=True):
        ctx.turn.jobs.append(Job(kind, f"{name}/{token}"))


def _token(ctx: Context, name: str) -> str:
    return f"{zlib.crc32(ctx.token.encode()):x}-{ctx.liveness.by_host[name].silence}"


def take(ctx: Context, note: PowerRead | HypervisorAsked) -> None:
    signs = ctx.liveness.silent.get(note.host)
    if signs is None or note.token != _token(ctx, note.host):
        return
    if isinstance(note, PowerRead):
        signs.power = note.power
        device_checks.read_off(ctx, note.host, note.off)
    elif note.problem is None:
        signs.hypervisor_answers, signs.listed_domains = (
            note.domains is not None,
            note.domains or (),
        )
    if signs.power in ("off", "disputed") and signs.hypervisor_answers:
        device_checks.check_soon(ctx, note.host)  # Which of the two is out of date?
    ctx.dirty = True
