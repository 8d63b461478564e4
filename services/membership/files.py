"""A member's data directory."""

import os
import pwd
import shutil
import tempfile
from hashlib import sha256
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, urlencode

import msgspec

from reberth.events.errors import BadInput, ReberthError
from reberth.events.redis.server import MEMBER_URL, Server, require_root_on_a_member
from reberth.events.support.files import sync_directory
from reberth.services.membership.credentials import Identity
from reberth.services.membership.roster import Endpoint, Role, Roster

SERVICE = "reberth"  # Sentinel's name for the pool.

T = TypeVar("T")


class Layout:
    """Where things are. `identity_file` is written last, and makes the directory a member's."""

    def __init__(self, data: Path) -> None:
        self.data = data = data.absolute()
        self.identity_file = data / "member.json"
        self.unfinished_join = data / "joining.json"
        self.roster_file = data / "roster.json"
        self.key = data / "member.key"
        self.certificate = data / "member.pem"
        self.authority = data / "authority.pem"
        self.authority_key = data / "authority.key"
        self.revocations = data / "revoked.pem"
        self.url = data / MEMBER_URL
        self.sentinels = data / "sentinels"
        self.agent_environment = data / "agent.env"
        self.lock = data / "lock"
        self.agent = data / "agent"
        self.redis = data / "redis"
        self.sentinel = data / "sentinel"
        self.secrets = data / "secrets"
        self.archive = data / "archive"

    @property
    def is_member(self) -> bool:
        return self.identity_file.exists()

    @property
    def pin(self) -> bytes:
        return sha256(self.authority.read_bytes()).digest()

    @property
    def backups(self) -> Path:
        """One folder for each pool that this machine has been in."""
        return self.data / "backups" / self.pin.hex()[:12]

    def forget_credentials(self) -> None:
        files = [self.identity_file, self.unfinished_join, self.authority_key, self.key, self.url]
        files += [self.roster_file, self.certificate, self.authority, self.revocations]
        for file in (*files, self.sentinels, self.agent_environment):
            file.unlink(missing_ok=True)

    def forget(self) -> None:
        """Delete all but the pool's backups and archives."""
        for folder in (self.redis, self.sentinel, self.secrets, self.agent):
            shutil.rmtree(folder, ignore_errors=True)
        self.forget_credentials()
        self.lock.unlink(missing_ok=True)


class MemberFiles(Layout):
    def __init__(self, data: Path, identity: Identity | None = None) -> None:
        super().__init__(data)
        if not (identity or self.is_member):
            require_root_on_a_member()
            remedy = "run `reberth init` or `reberth join`, or set REBERTH_DATA"
            raise BadInput("not-a-member", f"{self.data} is no pool member's directory; {remedy}")
        self.identity = identity or read(self.identity_file, Identity)
        self.name = self.identity.name
        self._read: tuple[int, Roster] | None = None

    def roster(self) -> Roster:
        written = self.roster_file.stat().st_mtime_ns
        last = self._read
        if last is None or last[0] != written:
            last = self._read = written, read(self.roster_file, Roster)
        return last[1]

    def keep(self, roster: Roster) -> None:
        """Store the roster, and what other programs read of it."""
        places = ",".join(map(str, roster.sentinels(self.name)))
        self.write(self.sentinels, f"{places}\n".encode(), public=True)
        self.write(self.url, f"{self.server('member', roster).url}\n".encode())
        self.write(self.revocations, roster.revocations, public=True)
        self.write(self.roster_file, msgspec.json.encode(roster))
        self._read = None

    def server(self, role: Role, roster: Roster) -> Server:
        """The pool's primary, wherever it is. The URL stays good when the carriers change."""
        options = {
            "ssl_ca_certs": self.authority,
            "sentinel_username": self.identity.user("finder"),
            "sentinel_password": self.identity.password("finder"),
            "sentinel_file": self.sentinels,
        }
        places = ",".join(map(str, roster.sentinels(self.name)))
        query = urlencode(options, quote_via=quote)
        return Server(f"rediss+sentinel://{self._login(role)}@{places}/{SERVICE}?{query}")

    def peer(self, endpoint: Endpoint) -> Server:
        """One Redis or Sentinel, as another server reaches it."""
        query = urlencode({"ssl_ca_certs": self.authority}, quote_via=quote)
        return Server(f"rediss://{self._login('server')}@{endpoint}?{query}")

    def _login(self, role: Role) -> str:
        return f"{quote(self.identity.user(role), safe='')}:{self.identity.password(role)}"

    def write(
        self, path: Path, data: bytes, *, public: bool = False, daemons: bool = False
    ) -> None:
        """All of it or none. It is for its owner alone: we, or else the `daemons`' account."""
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
        try:
            with open(descriptor, "wb") as file:
                os.fchmod(descriptor, 0o644 if public else 0o600)
                if daemons:
                    os.fchown(descriptor, *self._account())
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, path)
        except BaseException:
            os.unlink(draft)
            raise
        sync_directory(path.parent)

    def folder(self, path: Path) -> Path:
        """Make one for the daemons."""
        path.mkdir(mode=0o700, exist_ok=True)
        os.chown(path, *self._account(), follow_symlinks=False)
        return path

    def _account(self) -> tuple[int, int]:
        if self.identity.account is None:
            return -1, -1
        entry = pwd.getpwnam(self.identity.account)
        return entry.pw_uid, entry.pw_gid


def read(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ReberthError("bad-member-file", f"{path} is damaged: {error}") from None
