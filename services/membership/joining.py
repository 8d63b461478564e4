"""`reberth init` and `join`. Either may be run again, and a refusal leaves nothing behind."""

import fcntl
import os
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from reberth.events.errors import BadInput, ReberthError, Refused
from reberth.events.support.units import valid_name
from reberth.services.membership import (
    admission,
    certificates,
    credentials,
    libvirt_tls,
    machine,
    protocol,
    roster,
    systemd,
)
from reberth.services.membership.certificates import Authority
from reberth.services.membership.credentials import Identity
from reberth.services.membership.files import Layout, MemberFiles, read
from reberth.services.membership.roster import Endpoint, Member
from reberth.services.membership.tokens import Token
from reberth.services.supervisor import redis_server

PORT = 8470


class Wishes(NamedTuple):
    """None where the operator said nothing."""

    data: Path
    name: str | None = None
    address: str | None = None
    port: int | None = None
    install: bool = True
    libvirt_tls: bool = True


def init(wishes: Wishes) -> MemberFiles:
    layout = _checked(wishes)
    if layout.is_member:
        return _as_before(wishes)
    if layout.unfinished_join.exists():
        remedy = "run `reberth join` again, or delete that file"
        raise Refused(
            "already-member", f"{layout.unfinished_join} shows a join under way; {remedy}"
        )
    key, seed = certificates.new_key(), secrets.token_bytes(32)
    identity = _identity(wishes, wishes.address or machine.own_address(), key, seed, witness=False)
    files = MemberFiles(wishes.data, identity)
    with _claimed(files):
        authority, now = Authority.create(), time.time()
        files.write(files.authority_key, authority.key)
        files.write(files.key, key, daemons=True)
        founded = roster.founded_by(identity.member, authority.revoke([], now))
        welcome = protocol.Welcome(authority.certify(identity.member, now), founded)
        _settle(files, authority.certificate, welcome)
    return files


def join(token: Token, wishes: Wishes) -> MemberFiles:
    layout = _checked(wishes)
    if layout.is_member:
        if layout.pin != token.pin:
            message = f"{layout.data} belongs to another pool; run `reberth leave` first"
            raise Refused("already-member", message)
        return _as_before(wishes)
    authority, ours = protocol.first_answer(token.services, lambda at: _greet(at, token))
    key, seed = certificates.new_key(), secrets.token_bytes(32)
    if resumed := layout.unfinished_join.exists():  # The pool may have admitted that key.
        key, seed = layout.key.read_bytes(), read(layout.unfinished_join, Identity).seed
    identity = _identity(wishes, wishes.address or ours, key, seed, token.witness)
    files, context = MemberFiles(wishes.data, identity), protocol.trusting(authority)
    request = protocol.Join(token.secret, identity.member)
    with _claimed(files):
        files.write(files.key, key, daemons=True)
        files.write(files.unfinished_join, msgspec.json.encode(identity))
        try:
            welcome = protocol.first_answer(
                token.services,
                lambda at: protocol.exchange(at, context, request, protocol.Welcome)[0],
            )
        except (BadInput, Refused):
            if not resumed:
                files.unfinished_join.unlink()
            raise
        _settle(files, authority, welcome)
    return files


def _greet(service: Endpoint, token: Token) -> tuple[bytes, str]:
    """The pool's authority, and our address as it reaches the pool."""
    anybody = protocol.trusting(None)
    greeting, ours = protocol.exchange(service, anybody, protocol.Hello(), protocol.Greeting)
    if sha256(greeting.authority).digest() != token.pin:
        message = f"{service} does not have the authority that the token names"
        raise Refused("wrong-authority", f"{message}; it is another pool, or an impostor")
    machine.require_clock_near(greeting.now)
    return greeting.authority, ours


def _checked(wishes: Wishes) -> Layout:
    layout = Layout(wishes.data)
    if wishes.name is not None:
        valid_name(wishes.name, "host")
    if wishes.address is not None:
        admission.valid_address(wishes.address)
    machine.require_plausible_clock()
    redis_server.require()
    if wishes.install:
        systemd.require_ready(layout)
    return layout


def _identity(wishes: Wishes, address: str, key: bytes, seed: bytes, witness: bool) -> Identity:
    offered = wishes.install and wishes.libvirt_tls and not witness
    member = Member(
        name=wishes.name or valid_name(socket.gethostname(), "host"),
        address=admission.valid_address(address),
        port=wishes.port or PORT,
        witness=witness,
        libvirt_tls=offered and libvirt_tls.why_not(Layout(wishes.data)) is None,
        public_key=certificates.public_half(key),
        digests=credentials.digests(seed),
    )
    machine.require_free_ports(member)
    return Identity(member, seed, systemd.ACCOUNT if wishes.install else None)


def _as_before(wishes: Wishes) -> MemberFiles:
    files = MemberFiles(wishes.data)
    own, installed = files.identity.member, files.identity.account is not None
    address = wishes.address and admission.valid_address(wishes.address)
    asked = (wishes.name or own.name, address or own.address, wishes.port or own.port)
    if asked != (own.name, own.address, own.port) or wishes.install != installed:
        how = f"{own.name} at {own.api}{'' if installed else ', with --no-install'}"
        message = (
            f"{files.data} is a member already, as {how}; to change that, `reberth leave` first"
        )
        raise Refused("already-member", message)
    return files


def _settle(files: MemberFiles, authority: bytes, welcome: protocol.Welcome) -> None:
    files.write(files.authority, authority, public=True)
    files.write(files.certificate, welcome.certificate, public=True)
    files.keep(welcome.roster)
    files.write(files.identity_file, msgspec.json.encode(files.identity))
    files.unfinished_join.unlink(missing_ok=True)


@contextmanager
def _claimed(files: MemberFiles) -> Iterator[None]:
    """Make the directory, keep a second run out, and after a failure take back what we wrote."""
    made = [folder for folder in (files.data, *files.data.parents) if not folder.exists()]
    files.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(files.data, os.O_RDONLY))
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ReberthError(
                "in-use", f"another `init` or `join` is using {files.data}"
            ) from None
        if files.is_member:
            raise Refused("already-member", f"{files.data} has just become a member's directory")
        try:
            yield
        except BaseException:
            if not (files.is_member or files.unfinished_join.exists()):
                files.forget_credentials()
                with suppress(OSError):
                    for folder in made:
                        folder.rmdir()
            raise
