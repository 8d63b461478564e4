"""What a carrier does for other machines: admit them, certify them, and change the roster."""

import hmac
import socket
import ssl
import threading
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any, assert_never

import msgspec
import structlog
from msgspec.structs import replace

from reberth.events.errors import BadInput, ReberthError, Refused
from reberth.events.support.text import unknown
from reberth.services.membership import admission, protocol, roster
from reberth.services.membership.certificates import Authority
from reberth.services.membership.credentials import digest
from reberth.services.membership.files import MemberFiles
from reberth.services.membership.protocol import Answer, Failure
from reberth.services.membership.registry import Registry
from reberth.services.membership.roster import Member, Roster

_LONGEST_REQUEST = 64 * 1024
_AT_ONCE = 64

log = structlog.get_logger()


class Service:
    def __init__(self, files: MemberFiles, authority: Authority, registry: Registry) -> None:
        self._files, self._authority, self._registry = files, authority, registry

    def answer(self, line: bytes) -> Answer:
        try:
            request: protocol.Request = msgspec.json.decode(line, type=protocol.Request)
            return Answer(msgspec.Raw(msgspec.json.encode(self._result(request))))
        except (msgspec.DecodeError, ValueError) as error:
            return Answer(failure=Failure("bad-input", "bad-request", f"bad request: {error}"))
        except BadInput as error:
            return Answer(failure=Failure("bad-input", error.code, error.message))
        except Refused as error:
            return Answer(failure=Failure("refused", error.code, error.message))
        except ReberthError as error:
            return Answer(failure=Failure("try-again", error.code, error.message))

    def _result(self, request: protocol.Request) -> object:
        match request:
            case protocol.Hello():
                return protocol.Greeting(self._authority.certificate, time.time())
            case protocol.Join(secret, member):
                now, key = time.time(), digest(secret.hex())
                certificate = self._authority.certify(member, now)
                joined = self._registry.change(lambda r: admission.admitted(r, key, member, now))
                log.info("admitted a member", member=member.name, address=member.address)
                return protocol.Welcome(certificate, joined)
            case protocol.Signed():
                # From the copy on disk, since Redis may be waiting for a renewed certificate.
                known = self._files.roster()
                if request.member not in known.members:
                    known = self._registry.roster() or known
                return self._privileged(_sender(known, request), request.request)
            case _:
                assert_never(request)

    def _privileged(self, sender: Member, request: protocol.Privileged) -> object:
        now = time.time()
        match request:
            case protocol.Invite(digests, witness):
                return self._registry.change(lambda r: admission.invited(r, digests, witness, now))
            case protocol.Renew():
                return self._authority.certify(sender, now)
            case protocol.FetchAuthorityKey():
                current = self._registry.roster()
                if not (current and current.runs_controller(sender.name)):
                    raise Refused("not-a-carrier", f"{sender.name} does not run a controller")
                return self._authority.key
            case protocol.SetSecret(name, value):
                admission.valid_secret(name, value)
                return self._registry.change(lambda r: self._with_secret(r, name, value))
            case protocol.Expel(name):
                changed = self._registry.change(lambda r: self._without(r, name, now))
                self._files.keep(changed)  # Its next request is refused, however soon it comes.
                self._registry.drop_reports([name])
                log.info("revoked a member", member=name, by=sender.name)
                return changed
            case _:
                assert_never(request)

    def _with_secret(self, old: Roster, name: str, value: str | None) -> Roster:
        if value is not None:
            sealed = self._authority.seal(name, value.encode())
            return replace(old, secrets=old.secrets | {name: sealed})
        if name not in old.secrets:
            raise unknown("secret", name, old.secrets)
        return replace(old, secrets={key: each for key, each in old.secrets.items() if key != name})

    def _without(self, old: Roster, name: str, now: float) -> Roster:
        if name not in old.members:
            return old
        census = self._registry.census(old)
        primary = old.server_at(self._registry.primary())
        if primary in (None, name):
            raise ReberthError("still-primary", f"{name} may still have the Redis primary")
        revocations = self._authority.revoke([old.members[name]], now, old.revocations)
        left = replace(roster.without(old, [name]), revocations=revocations)
        return roster.assigned(left, str(primary), census.heard(), census.aside)


def _sender(known: Roster, request: protocol.Signed) -> Member:
    member = known.members.get(request.member)
    if not (member and hmac.compare_digest(member.digests["member"], digest(request.password))):
        raise Refused("revoked", "this machine is no longer a member of the pool")
    return member


class Listener(ThreadingTCPServer):
    """Serves from a thread of its own until it is closed."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, files: MemberFiles, service: Service) -> None:
        self.files, self.service = files, service
        self.slots = threading.BoundedSemaphore(_AT_ONCE)
        endpoint = files.identity.member.service
        self.address_family = socket.AF_INET6 if ":" in endpoint.address else socket.AF_INET
        super().__init__(endpoint, _Conversation)
        threading.Thread(target=self.serve_forever, name="service", daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self.slots.acquire(blocking=False)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Conversation(BaseRequestHandler):
    server: Listener

    def handle(self) -> None:
        files = self.server.files
        with suppress(OSError):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(files.certificate, files.key)  # It may have been renewed.
            self.request.settimeout(protocol.TIMEOUT)
            with context.wrap_socket(self.request, server_side=True) as channel:
                answer = self.server.service.answer(
                    channel.makefile("rb").readline(_LONGEST_REQUEST)
                )
                channel.sendall(msgspec.json.encode(answer) + b"\n")

    def finish(self) -> None:
        self.server.slots.release()
