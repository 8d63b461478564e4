"""The pool's certificate authority.

Every certificate is valid from a fixed day in the past, so a clock that is behind rejects none.
"""

import hashlib
import ipaddress
import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from reberth.services.membership.roster import Member

QUARTER = 90 * 86400
RENEW_WITHIN = 2 * QUARTER
_QUARTERS = 4  # A certificate ends with the last of these, counting the present one.
_BEGINNING = datetime(2020, 1, 1, tzinfo=UTC)
_NO_END = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # RFC 5280, 4.1.2.5.
_NONCE_BYTES = 12
_ONLY_SIGNS = x509.KeyUsage(
    key_cert_sign=True,
    crl_sign=True,
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    encipher_only=False,
    decipher_only=False,
)


def new_key() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())


def public_half(key: bytes) -> bytes:
    return _private(key).public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def expiry(certificate: bytes) -> float:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc.timestamp()


class Authority:
    def __init__(self, certificate: bytes, key: bytes) -> None:
        self.certificate, self.key = certificate, key
        self._name = x509.load_pem_x509_certificate(certificate).subject
        self._key = _private(key)

    @classmethod
    def create(cls) -> Self:
        key = new_key()
        private = _private(key)
        name = _named(f"Reberth pool {hashlib.sha256(public_half(key)).hexdigest()[:12]}")
        certificate = (
            _draft(name, name, private.public_key(), x509.random_serial_number(), _NO_END)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_ONLY_SIGNS, critical=True)
            .sign(private, hashes.SHA256())
        )
        return cls(certificate.public_bytes(Encoding.PEM), key)

    def certify(self, member: Member, now: float) -> bytes:
        """A witness's certificate is no client's, since libvirt would obey that."""
        key = serialization.load_der_public_key(member.public_key)
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise ValueError("a member's key is an elliptic-curve key")
        names: list[x509.GeneralName] = [x509.IPAddress(ipaddress.ip_address(member.address))]
        if re.fullmatch(r"[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*", member.name):
            names.append(x509.DNSName(member.name))
        uses = [ExtendedKeyUsageOID.SERVER_AUTH]
        uses += [] if member.witness else [ExtendedKeyUsageOID.CLIENT_AUTH]
        last = int(now // QUARTER) + _QUARTERS
        end = datetime.fromtimestamp(last * QUARTER, UTC)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            _draft(_named(member.name[:64]), self._name, key, _serial(member, last), end)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .add_extension(issuer, critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(Encoding.PEM)
        )

    def revoke(self, members: Iterable[Member], now: float, earlier: bytes = b"") -> bytes:
        """The `earlier` revocation list, with every certificate that these may still hold."""
        serials = (
            {each.serial_number for each in x509.load_pem_x509_crl(earlier)} if earlier else set()
        )
        present = int(now // QUARTER)
        ends = range(present, present + _QUARTERS + 2)
        serials |= {_serial(member, last) for member in members for last in ends}
        entry = x509.RevokedCertificateBuilder().revocation_date(_BEGINNING)
        entries = [entry.serial_number(serial).build() for serial in sorted(serials)]
        return (
            x509.CertificateRevocationListBuilder(self._name, _BEGINNING, _NO_END, [], entries)
            .sign(self._key, hashes.SHA256())
            .public_bytes(Encoding.PEM)
        )

    def seal(self, name: str, secret: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher().encrypt(nonce, secret, name.encode())

    def unseal(self, name: str, sealed: bytes) -> bytes:
        return self._cipher().decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], name.encode())

    def _cipher(self) -> AESGCM:
        scalar = self._key.private_numbers().private_value.to_bytes(32)
        return AESGCM(HKDF(hashes.SHA256(), 32, None, b"reberth secrets").derive(scalar))


def _serial(member: Member, last_quarter: int) -> int:
    """It can be worked out again, so a certificate renewed with Redis away can be revoked too."""
    return int.from_bytes(
        hashlib.sha256(b"%d %s" % (last_quarter, member.public_key)).digest()[:16]
    )


def _draft(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePublicKey,
    serial: int,
    end: datetime,
) -> x509.CertificateBuilder:
    builder = x509.CertificateBuilder(issuer, subject, key, serial, _BEGINNING, end)
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _private(key: bytes) -> ec.EllipticCurvePrivateKey:
    loaded = serialization.load_pem_private_key(key, None)
    if not isinstance(loaded, ec.EllipticCurvePrivateKey):
        raise ValueError("a member's key is an elliptic-curve key")
    return loaded
