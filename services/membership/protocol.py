"""How a machine asks a carrier for something: one line of JSON each way, over TLS.

Every request may be repeated, so one whose answer was lost is simply sent to the next carrier.
"""

import socket
import ssl
import time
from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from reberth.events.errors import BadInput, ReberthError, Refused
from reberth.events.support.text import printable
from reberth.services.membership.files import MemberFiles
from reberth.services.membership.roster import Endpoint, Member, Roster

PATIENCE = 30.0
TIMEOUT = 10.0
_CONNECT_TIMEOUT = 3.0
_LONGEST_ANSWER = 32 * 2**20

T = TypeVar("T")


class Hello(Struct, tag=True):
    pass


class Greeting(Struct):
    authority: bytes
    now: float


class Join(Struct, tag=True):
    secret: bytes
    member: Member


class Welcome(Struct):
    certificate: bytes
    roster: Roster


class Invite(Struct, tag=True):
    digests: list[str]  # Of the tokens' secrets.
    witness: bool


class Renew(Struct, tag=True):
    pass


class FetchAuthorityKey(Struct, tag=True):
    pass


class SetSecret(Struct, tag=True):
    name: str
    value: str | None  # None removes it.


class Expel(Struct, tag=True):
    name: str


Privileged = Invite | Renew | FetchAuthorityKey | SetSecret | Expel


class Signed(Struct, tag=True):
    member: str
    password: str
    request: Privileged


Request = Hello | Join | Signed


class Failure(Struct):
    kind: Literal["bad-input", "refused", "try-again"]
    code: str
    message: str


class Answer(Struct):
    result: msgspec.Raw = msgspec.Raw(b"null")
    failure: Failure | None = None


class NoCarrier(ReberthError):
    """No carrier gave an answer. One may have done what was asked all the same."""


def trusting(authority: bytes | None) -> ssl.SSLContext:
    """With no authority it trusts anybody, which is only good for fetching one that is pinned."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority is None:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    else:
        context.load_verify_locations(cadata=authority.decode())
    return context


def exchange(
    service: Endpoint, context: ssl.SSLContext, request: Request, kind: type[T]
) -> tuple[T, str]:
    """The result, and the address of ours that reached the carrier."""
    try:
        with (
            socket.create_connection(service, _CONNECT_TIMEOUT) as plain,
            context.wrap_socket(plain, server_hostname=service.address) as channel,
        ):
            channel.settimeout(TIMEOUT)
            channel.sendall(msgspec.json.encode(request) + b"\n")
            line, ours = channel.makefile("rb").readline(_LONGEST_ANSWER), channel.getsockname()[0]
        answer = msgspec.json.decode(line, type=Answer)
        if answer.failure is None:
            return msgspec.json.decode(answer.result, type=kind), ours
    except (OSError, msgspec.DecodeError) as error:
        raise NoCarrier("no-carrier", getattr(error, "strerror", None) or str(error)) from None
    errors = {"bad-input": BadInput, "refused": Refused, "try-again": NoCarrier}
    raise errors[answer.failure.kind](answer.failure.code, printable(answer.failure.message))


def first_answer(
    services: Sequence[Endpoint], attempt: Callable[[Endpoint], T], patience: float = PATIENCE
) -> T:
    deadline, causes = time.monotonic() + patience, {}
    while True:
        for service in services:
            try:
                return attempt(service)
            except NoCarrier as error:
                causes[service] = error.message
        if time.monotonic() >= deadline:
            tried = "; ".join(f"{service}: {cause}" for service, cause in causes.items())
            remedy = "is `reberth node` running there, and is that port open?"
            raise NoCarrier("no-carrier", f"no carrier of the pool answers ({tried}); {remedy}")
        time.sleep(0.25)


def ask(
    files: MemberFiles,
    request: Privileged,
    kind: type[T],
    *,
    besides: str | None = None,
    patience: float = PATIENCE,
) -> T:
    """As the member that this machine is."""
    carriers = sorted(files.roster().controllers, key=lambda each: each.name != files.name)
    services = [each.service for each in carriers if each.name != besides]
    context = trusting(files.authority.read_bytes())
    signed = Signed(files.name, files.identity.password("member"), request)
    return first_answer(services, lambda at: exchange(at, context, signed, kind)[0], patience)
