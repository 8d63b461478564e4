"""Keeps a member's certificate fresh, and a carrier's copies of the authority and the secrets."""

import time

import structlog

from reberth.events.support.text import timestamp
from reberth.services.membership import certificates, protocol
from reberth.services.membership.certificates import Authority
from reberth.services.membership.files import MemberFiles
from reberth.services.membership.roster import Roster

log = structlog.get_logger()


def authority(files: MemberFiles) -> Authority | None:
    try:
        return Authority(files.authority.read_bytes(), files.authority_key.read_bytes())
    except FileNotFoundError:
        return None


def fetch_authority(files: MemberFiles) -> Authority:
    """The one key that travels, since the pool must outlive the machine that made it."""
    key = protocol.ask(files, protocol.FetchAuthorityKey(), bytes, besides=files.name, patience=0)
    files.write(files.authority_key, key)
    return Authority(files.authority.read_bytes(), key)


def expires(files: MemberFiles) -> float:
    """A certificate that cannot be read has expired, and so is replaced."""
    try:
        return certificates.expiry(files.certificate.read_bytes())
    except (OSError, ValueError):
        return 0.0


def renew_if_due(files: MemberFiles) -> None:
    """A carrier needs nobody for it, and the others only a password, so it may have expired."""
    now, old = time.time(), expires(files)
    if old - now > certificates.RENEW_WITHIN:
        return
    if signer := authority(files):
        new = signer.certify(files.identity.member, now)
    else:
        new = protocol.ask(files, protocol.Renew(), bytes, besides=files.name, patience=0)
    if certificates.expiry(new) > old:  # The carrier's clock may not think it due.
        files.write(files.certificate, new, public=True)
        log.info("renewed the certificate", until=timestamp(certificates.expiry(new)))


def unpack_secrets(files: MemberFiles, signer: Authority, roster: Roster) -> None:
    """One file for each, where this member's workers look."""
    folder = files.folder(files.secrets)
    for name, sealed in roster.secrets.items():
        files.write(folder / name, signer.unseal(name, sealed), daemons=True)
    for file in folder.iterdir():
        if file.name not in roster.secrets:
            file.unlink()
